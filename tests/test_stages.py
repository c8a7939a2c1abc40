import functools
import hashlib
import http.server
import threading
from collections import Counter

import pytest
import spacy
from spacy.util import load_config
from spacy_garner.domain import SPLITS, Domain
from spacy_garner.errors import GarnerError
from spacy_garner.read.doc_bin import read_doc_bin
from spacy_garner.stages.configure import write_config
from spacy_garner.stages.corpus import SplitInfo, build_corpus, hold_out
from spacy_garner.stages.evaluate import evaluate
from spacy_garner.stages.fetch import fetch
from spacy_garner.stages.freshness import Step
from spacy_garner.stages.render import render_page

from . import toys

BLANK = spacy.blank("zh")
FRENCH = toys.ROOT / "configs" / "fr_plant_health.cfg"


@pytest.fixture
def domain(tmp_path):
    return Domain(toys.save_domain(tmp_path, tmp_path / "mirror"))


@pytest.fixture
def server(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def files_under(path):
    return sorted(file.name for file in path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "path", sorted((toys.ROOT / "configs").glob("*.cfg")), ids=lambda p: p.stem
)
def test_the_shipped_domains_are_valid(path):
    domain = Domain(path)
    assert spacy.util.load_model_from_config(domain.recipe, auto_fill=True).pipe_names == [
        "transformer",
        "crf_ner",
    ]
    assert domain.settings.examples
    assert set(domain.settings.data.rename.values()) <= set(domain.settings.labels)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs =", "epocs =", "epocs"),
        ('lang = "zh"', "", "must set lang"),
        ('lang = "zh"', 'lang = "fr"', "fr_my_domain"),
        ('download = "', 'download = "../', "below the mirror"),
        ("[domain]", "", "not a valid domain config"),
    ],
)
def test_mistakes_in_a_domain_are_named(domain, old, new, message):
    domain.path.write_text(domain.path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(GarnerError, match=message):
        Domain(domain.path)


def test_fetch_downloads_once_and_repairs_a_damaged_file(domain, server, tmp_path):
    fetch(domain, tmp_path / "assets", server)
    fetch(domain, tmp_path / "assets", str(tmp_path / "nowhere"))
    (train,) = domain.paths("train", tmp_path / "assets")
    train.write_text("damaged")
    fetch(domain, tmp_path / "assets", server)
    assert hashlib.sha256(train.read_bytes()).hexdigest() == domain.settings.files["train"].sha256


def test_a_failed_download_stops_and_leaves_nothing(domain, server, tmp_path):
    with pytest.raises(GarnerError, match=r"Cannot fetch.*404"):
        fetch(domain, tmp_path / "assets", server + "elsewhere")
    domain.paths("train", tmp_path / "mirror")[0].write_text("changed")
    with pytest.raises(GarnerError, match="SHA-256"):
        fetch(domain, tmp_path / "assets", server)
    assert files_under(tmp_path / "assets") == []


@pytest.mark.parametrize(
    ("mask_codes", "kept"), [(False, ["文一路12号B座", "文二路98号A座"]), (True, ["文二路98号A座"])]
)
def test_training_texts_that_dev_or_test_has_are_dropped(mask_codes, kept):
    texts = {
        "train": ["文一路 ９８号，a座", "文一路12号B座", "文二路98号A座", "BLE dur"],
        "dev": ["文一路98号A座"],
        "test": ["Blé dur !"],
    }
    docs = {split: [BLANK(text) for text in texts[split]] for split in SPLITS}
    assert hold_out(docs, mask_codes=mask_codes) == 4 - len(kept)
    assert [doc.text for doc in docs["train"]] == kept


def test_the_french_corpus_is_sliced_and_marked_as_such(tmp_path):
    build_corpus(Domain(FRENCH), tmp_path, tmp_path, {})
    docs = {split: read_doc_bin(tmp_path / f"{split}.spacy", BLANK) for split in SPLITS}
    texts = [doc.text for split in SPLITS for doc in docs[split]]
    assert len(set(texts)) == len(texts) >= 800
    labels = Counter(ent.label_ for doc in docs["train"] for ent in doc.ents)
    assert set(labels) == {"MALADIE", "RAVAGEUR", "CULTURE"}
    assert "slice of Garner's model-written" in SplitInfo.of(tmp_path / "test.spacy").origin


def test_a_given_file_replaces_the_domains(domain, tmp_path):
    own = tmp_path / "own.jsonl"
    own.write_text('{"text": "大豆", "spans": [{"start": 0, "end": 2, "label": "CROP"}]}', "utf-8")
    build_corpus(domain, tmp_path / "mirror", tmp_path / "out", {"test": own})
    info = SplitInfo.of(tmp_path / "out" / "test.spacy")
    assert (info.origin, info.texts, info.is_domain_data) == ("own.jsonl, test set", 1, False)
    with pytest.raises(GarnerError, match="no file"):
        build_corpus(domain, tmp_path / "mirror", tmp_path / "out", {"dev": tmp_path / "typo"})
    with pytest.raises(GarnerError, match="No text is left"):
        build_corpus(domain, tmp_path / "mirror", tmp_path / "out", {"train": own, "test": own})


def test_the_schedule_follows_the_corpus_and_ends_on_an_evaluation(domain, tmp_path):
    build_corpus(domain, tmp_path / "mirror", tmp_path, {})
    write_config(domain, tmp_path, tmp_path / "full.cfg", epochs=7, encoder="some/name")
    config = load_config(tmp_path / "full.cfg", interpolate=True)
    training = config["training"]
    tokens = sum(len(doc) for doc in read_doc_bin(tmp_path / "train.spacy", BLANK))
    assert 1 <= training["eval_frequency"] / (tokens / training["batcher"]["size"]) < 1.3
    assert training["max_steps"] == training["optimizer"]["steps"] == 7 * training["eval_frequency"]
    assert config["components"]["transformer"]["model"]["name"] == "some/name"


def test_a_step_runs_again_only_when_something_changed(tmp_path):
    source, output = tmp_path / "in" / "a", tmp_path / "out"
    source.parent.mkdir()

    def ran(content, settings):
        source.write_text(content)
        step = Step(inputs=[source.parent], settings=settings, outputs=[output])
        if step.skip():
            return False
        output.write_text("result")
        step.finish()
        return True

    assert [ran("a", 1), ran("a", 1), ran("b", 1), ran("b", 2)] == [True, False, True, True]
    output.write_text("res")
    assert ran("b", 2)
    output.unlink()
    assert ran("b", 2)


def test_evaluate_counts_exact_spans(saved, tmp_path):
    doc = BLANK("今年水稻田里有二化螟和蚜虫。")
    doc.ents = [doc.char_span(2, 4, "CROP"), doc.char_span(8, 10, "PEST")]
    spacy.tokens.DocBin(docs=[doc]).to_disk(tmp_path / "a.spacy")
    report = evaluate(str(saved), tmp_path / "a.spacy", tmp_path / "scores.json", gpu_id="-1")
    assert report.summary().startswith("F1 40.00 (precision 33.33, recall 50.00) on a.spacy")
    assert (report.per_label["CROP"].f, report.per_label["PEST"].f) == (1, 0)


def test_part_of_a_gold_word_is_not_a_match(saved, tmp_path):
    doc = spacy.tokens.Doc(BLANK.vocab, ["今年水稻", "的"], [False, False], ents=["B-CROP", "O"])
    spacy.tokens.DocBin(docs=[doc]).to_disk(tmp_path / "a.spacy")
    assert (
        evaluate(str(saved), tmp_path / "a.spacy", tmp_path / "s.json", gpu_id="-1").overall.f == 0
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [("mildiou B-MALADIE", "has no entities"), ("#[mildiou](MALADIE)vigne", "inside a token")],
)
def test_a_split_that_cannot_be_scored_stops_before_training(tmp_path, line, message):
    (tmp_path / "dev.txt").write_text(line)
    with pytest.raises(GarnerError, match=message):
        build_corpus(Domain(FRENCH), tmp_path, tmp_path, {"dev": tmp_path / "dev.txt"})


def test_the_page_colours_each_label_and_keeps_markup_as_text():
    nlp = spacy.blank("zh")
    patterns = [{"label": "CROP", "pattern": "茶"}, {"label": "<img>", "pattern": "虫"}]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    page = render_page(nlp, ["<script>茶</script>虫"])
    assert "<script>" not in page
    assert "<img>" not in page
    assert len({part.split(";")[0] for part in page.split("background: hsl")[1:]}) == 2
