import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import spacy
from spacy.tokens import DocBin, Span
from spacy.training import Example
from spacy.util import load_model_from_config
from spacy_garner.errors import GarnerError

from . import toys
from .toys import spans_of

TEXT = "今年水稻田里有二化螟和蚜虫。"
SPANS = [(2, 4, "CROP"), (7, 10, "PEST"), (11, 13, "PEST")]


def scores_of(doc):
    return [ent._.score for ent in doc.ents]


def loss_of(nlp, tags):
    losses = nlp.update(
        [Example.from_dict(nlp.make_doc("小麦和蚜虫"), {"entities": tags})], sgd=False
    )
    return losses["crf_ner"]


def test_learns_and_scores_its_entities(trained):
    doc = trained(TEXT)
    assert spans_of(doc) == SPANS
    assert all(0.5 < score <= 1 for score in scores_of(doc))
    assert doc.has_annotation("ENT_IOB", require_complete=True)
    assert toys.held_out_f1(trained) > 0.98


@pytest.mark.parametrize("concatenate", [True, False])
def test_learns_on_a_plain_tok2vec_with_spacys_optimiser(concatenate):
    nlp = spacy.blank("zh")
    spacy.util.fix_random_seed(0)
    nlp.add_pipe("crf_ner", config={"model": {"concatenate": concatenate, "hidden_width": 32}})
    nlp.initialize(lambda: toys.examples(nlp, 50))
    assert toys.torch_modules(nlp)[0].output.in_features == 64 + 96 * concatenate
    assert toys.held_out_f1(toys.fit(nlp, steps=60)) > 0.9


def test_score_is_the_likelihood_of_that_span_alone(untrained):
    doc = untrained(TEXT)
    assert doc.ents
    for ent in doc.ents:
        gold = untrained.make_doc(TEXT)
        gold.set_ents([Span(gold, ent.start, ent.end, ent.label_)], default="missing")
        losses = untrained.update([Example(untrained.make_doc(TEXT), gold)], sgd=False)
        assert ent._.score == pytest.approx(np.exp(-losses["crf_ner"]), rel=1e-3)


def test_min_score_leaves_out_the_less_probable_entities(trained, saved):
    scores = scores_of(trained(TEXT))
    lowest, middle, _ = sorted(scores)
    config = {"components.crf_ner.min_score": (lowest + middle) / 2}
    kept = [span for span, score in zip(SPANS, scores, strict=True) if score != lowest]
    assert spans_of(spacy.load(saved, config=config)(TEXT)) == kept
    with pytest.raises(GarnerError, match="between 0 and 1"):
        spacy.load(saved, config={"components.crf_ner.min_score": 45.0})


def test_missing_annotation_is_not_read_as_outside(trained, saved):
    nlp = spacy.load(saved)
    assert loss_of(nlp, ["B-CROP", "L-CROP", "O", None, None]) < 0.1
    assert loss_of(nlp, ["B-CROP", "L-CROP", "O", "O", "O"]) > 2
    assert loss_of(nlp, [None] * 5) == 0


def test_predictions_are_the_same_with_gold_present_shuffled_or_absent(saved):
    nlp, seen = spacy.load(saved), []
    pipe = nlp.get_pipe("crf_ner")
    pipe.scorer = lambda examples, **_: (
        seen.append([(spans_of(eg.predicted), scores_of(eg.predicted)) for eg in examples]) or {}
    )
    data = list(toys.sentences(20, seed=5))
    rng = random.Random(0)
    shuffled = [[(s, e, rng.choice(["CROP", "PEST"])) for s, e, _ in spans] for _, spans in data]
    for golds in ([spans for _, spans in data], shuffled, [None] * len(data)):
        nlp.evaluate(
            Example.from_dict(nlp.make_doc(text), {"entities": gold} if gold else {})
            for (text, _), gold in zip(data, golds, strict=True)
        )
    assert seen[0] == seen[1] == seen[2]
    assert [spans for spans, _ in seen[0]] == [spans_of(nlp(text)) for text, _ in data]


@pytest.mark.parametrize("label", ["PLACE", "CROP"])
def test_keeps_earlier_entities_and_decodes_around_them(saved, label):
    nlp = spacy.load(saved)
    ruler = nlp.add_pipe("entity_ruler", first=True)
    ruler.add_patterns([{"label": label, "pattern": "有二", "id": "rule-1"}])
    doc = nlp(TEXT)
    assert {SPANS[0], (6, 8, label), SPANS[2]} <= set(spans_of(doc))
    (preset,) = (ent for ent in doc.ents if ent.start == 6)
    assert (preset.id_, preset._.score) == ("rule-1", None)


def test_blocked_tokens_stay_blocked(trained):
    doc = trained.make_doc(TEXT)
    doc.set_ents([], blocked=[doc[2:4]], default="missing")
    assert spans_of(trained(doc)) == SPANS[1:]
    assert [(token.ent_iob_, token.ent_type_) for token in doc[2:4]] == [("B", "")] * 2


def test_a_second_run_changes_nothing(trained):
    doc = trained(TEXT)
    before = scores_of(doc)
    assert (spans_of(trained(doc)), scores_of(doc)) == (SPANS, before)


def test_empty_and_blank_texts(trained):
    texts = ["", TEXT, " ", "\n\u200b", ""]
    assert [spans_of(doc) for doc in trained.pipe(texts)] == [[], SPANS, [], [], []]
    assert [spans_of(trained(text)) for text in texts] == [[], SPANS, [], [], []]


def test_training_on_empty_and_blank_texts(untrained):
    odd = [Example.from_dict(untrained.make_doc(text), {"entities": []}) for text in ("", " ")]
    batch = toys.examples(untrained, 2)
    expected = untrained.update(batch, sgd=False)["crf_ner"]
    assert untrained.update([odd[0], *batch, odd[1]], sgd=False)["crf_ner"] == pytest.approx(
        expected
    )
    for example in odd:
        assert untrained.update([example], sgd=False)["crf_ner"] == 0


@pytest.mark.parametrize("blank", ["\n", "  ", "\u200b", "\u3000", "\r\n\x00"])
def test_blank_characters_change_no_entity(trained, blank):
    doc = trained(blank + blank.join(TEXT) + blank)
    assert [ent.text for ent in doc.ents] == [blank.join(TEXT[s:e]) for s, e, _ in SPANS]
    assert scores_of(doc) == pytest.approx(scores_of(trained(TEXT)))


def test_a_text_does_not_depend_on_its_batch(untrained):
    texts = [text for text, _ in toys.sentences(12)] + [TEXT * 9]
    for text, doc in zip(texts, untrained.pipe(texts), strict=True):
        alone = untrained(text)
        assert spans_of(doc) == spans_of(alone)
        assert scores_of(doc) == pytest.approx(scores_of(alone), rel=1e-3)


def test_no_tensors_stay_unless_asked_for(trained, saved):
    assert all(isinstance(value, float) for value in trained(TEXT).user_data.values())
    keeping = spacy.load(saved, config={"components.transformer.keep_tensors": True})
    assert keeping(TEXT)._.trf_data.model_output.last_hidden_state.shape == (1, len(TEXT), 32)


def test_tensors_last_until_the_final_listener(bert):
    nlp = toys.initialised(
        transformer=toys.garner_transformer(bert), first=toys.CRF_NER, second=toys.CRF_NER
    )
    doc = nlp.get_pipe("first")(nlp.get_pipe("transformer")(nlp.make_doc(TEXT)))
    assert doc._.trf_data is not None
    assert nlp.get_pipe("second")(doc)._.trf_data is None


def test_refuses_to_run_without_its_transformer(trained):
    with pytest.raises(GarnerError, match="none has run"):
        trained(TEXT, disable=["transformer"])


def test_label_mistakes_are_named(untrained):
    with pytest.raises(GarnerError, match="'WEED'"):
        loss_of(untrained, ["U-WEED", "O", "O", "O", "O"])
    with pytest.raises(GarnerError, match="is initialised"):
        untrained.get_pipe("crf_ner").add_label("WEED")
    nlp = spacy.blank("zh")
    nlp.add_pipe("crf_ner")
    with pytest.raises(GarnerError, match="not initialised"):
        nlp(TEXT)
    with pytest.raises(GarnerError, match="no labels"):
        nlp.initialize()


@pytest.mark.parametrize("way", ["disk", "bytes", "pickle"])
def test_round_trip(trained, saved, way):
    if way == "disk":
        copy = spacy.load(saved)
    elif way == "bytes":
        copy = load_model_from_config(trained.config).from_bytes(trained.to_bytes())
    else:
        copy = pickle.loads(pickle.dumps(trained))
    assert (spans_of(copy(TEXT)), scores_of(copy(TEXT))) == (SPANS, scores_of(trained(TEXT)))


def test_the_weights_are_as_readable_as_the_other_files(saved):
    assert len({path.stat().st_mode for path in saved.rglob("*") if path.is_file()}) == 1


def test_scores_survive_a_doc_bin(trained):
    stored = DocBin(docs=[trained(TEXT)], store_user_data=True).to_bytes()
    (doc,) = DocBin().from_bytes(stored).get_docs(trained.vocab)
    assert scores_of(doc) == scores_of(trained(TEXT))


def test_replace_listeners_makes_it_stand_alone(saved, tmp_path):
    nlp = spacy.load(saved)
    nlp.replace_listeners("transformer", "crf_ner", ["model.tok2vec"])
    nlp.remove_pipe("transformer")
    nlp.to_disk(tmp_path)
    alone = spacy.load(tmp_path)
    assert spans_of(alone(TEXT)) == SPANS
    assert toys.held_out_f1(toys.fit(alone, steps=2)) > 0.9


def test_the_runtime_and_the_command_line_work_without_torch():
    code = """
import sys
sys.modules["torch"] = None
import spacy_garner.cli, spacy_garner.registered, spacy_garner.runtime.component
import spacy_garner.runtime.windows, spacy_garner.runtime.wordpieces
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
