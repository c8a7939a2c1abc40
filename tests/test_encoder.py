import numpy as np
import pytest
import spacy
import torch
from hypothesis import given
from hypothesis import strategies as st
from spacy_garner.errors import GarnerError
from spacy_garner.runtime.tokenizer import Tokenizer
from spacy_garner.runtime.windows import plan_windows
from spacy_garner.training import head
from spacy_garner.training.prepare_encoder import add_unknown_characters, fold_characters
from spacy_garner.training.pretrained import PretrainedEncoder

from . import toys


@given(st.text(), st.booleans())
def test_the_tokenizer_keeps_the_text(text, words):
    assert Tokenizer(spacy.vocab.Vocab(), words=words)(text).text == text


def test_word_tokens_let_a_span_start_after_a_hash_or_an_apostrophe():
    doc = Tokenizer(spacy.vocab.Vocab(), words=True)(
        "l'oïdium d’e\u0301te\u0301 #blé2027\u00a0小麦"
    )
    expected = [
        "l",
        "'",
        "oïdium",
        "d",
        "’",
        "e\u0301te\u0301",
        "#",
        "blé",
        "2027",
        "\u00a0",
        "小",
        "麦",
    ]
    assert [token.text for token in doc] == expected


@given(st.integers(0, 2000), st.integers(1, 200), st.floats(0, 0.99))
def test_windows_keep_every_piece_once_and_with_context(length, size, share):
    overlap = int(size * share)
    windows = plan_windows(length, size=size, overlap=overlap)
    assert [i for w in windows for i in range(w.keep_start, w.keep_end)] == list(range(length))
    for window in windows:
        assert 0 <= window.start <= window.keep_start <= window.keep_end <= window.end <= length
        assert window.end - window.start <= size
        assert window.start == 0 or window.keep_start - window.start >= overlap // 2
        assert window.end == length or window.end - window.keep_end >= overlap // 2


def test_an_entity_slid_across_the_window_edges_is_found_once(trained):
    texts = ["很多" * 20] * 41
    texts = [text[:i] + "二化螟" + text[i:] for i, text in enumerate(texts) if i % 2 == 0]
    texts += ["的" + text for text in texts]
    for doc in trained.pipe(texts):
        start = doc.text.index("二")
        assert toys.spans_of(doc) == [(start, start + 3, "PEST")]


def test_a_text_far_beyond_the_encoders_limit_is_tagged_to_its_end(trained):
    doc = trained("田里有蚜虫和小麦。" * 500)
    assert [ent.text for ent in doc.ents] == ["蚜虫", "小麦"] * 500


def test_the_lstm_carries_its_state_from_call_to_call(untrained, monkeypatch):
    whole = untrained("今年水稻田里有二化螟和蚜虫。").user_data
    monkeypatch.setattr(head, "STEPS_PER_CALL", 3)
    assert untrained("今年水稻田里有二化螟和蚜虫。").user_data == pytest.approx(whole, rel=1e-4)


@pytest.mark.parametrize("family", ["bert", "camembert"])
def test_windows_are_counted_in_wordpieces(family, request):
    transformer = toys.garner_transformer(request.getfixturevalue(family))
    nlp = toys.initialised(transformer=transformer)
    nlp.tokenizer = Tokenizer(nlp.vocab, words=True)
    data = nlp("a " + "x" * 5000 + " colza")._.trf_data
    assert data.align.lengths[1] >= 5000
    assert "".join(data.wordpieces.strings[0]).replace("#", "").endswith("colza")
    assert data.model_output.last_hidden_state.shape[1] == data.align.lengths.sum()


def test_each_piece_gets_the_vector_that_its_window_gives_it(bert):
    nlp = toys.initialised(transformer=toys.garner_transformer(bert, window=10, overlap=4))
    text = "今年水稻田里有二化螟和蚜虫。很多小麦要防治蛴螬"
    stitched = nlp(text)._.trf_data.model_output.last_hidden_state[0]
    for start, end, keep_start, keep_end in plan_windows(len(text), size=10, overlap=4):
        alone = nlp(text[start:end])._.trf_data.model_output.last_hidden_state[0]
        kept = alone[keep_start - start : keep_end - start]
        np.testing.assert_allclose(stitched[keep_start:keep_end], kept, atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "camembert"])
def test_no_prepared_word_reads_as_unknown(family, request):
    encoder = PretrainedEncoder.from_name(request.getfixturevalue(family))
    wordpiecer, table = encoder.wordpiecer, encoder.transformer.get_input_embeddings
    words = ["螟", "蛴", "“", "ＢＴ", "Straße", "Œillet", "🐛", "𠮷", "℃", "q" * 300]
    before = table().weight.detach().clone()
    assert sum(wordpiecer.unknown_id in wordpiecer.word_ids(word) for word in words) >= 8

    fold_characters(wordpiecer, fold_case=True)
    assert "螟" in add_unknown_characters(encoder, words)

    for tokenizer in (wordpiecer, PretrainedEncoder.from_spec(encoder.to_spec()).wordpiecer):
        ids = [i for word in words for i in tokenizer.word_ids(word)]
        assert tokenizer.unknown_id not in ids
        assert max(ids) < table().num_embeddings
        assert tokenizer.word_ids("ＢＴ") == tokenizer.word_ids("bt")
    assert torch.equal(table().weight[: len(before)], before)
    assert len(table().weight[len(before) :].unique(dim=0)) == len(table().weight) - len(before)


def test_initialising_prepares_the_encoder_and_leaves_the_text(saved):
    nlp = spacy.load(saved, config={"components.transformer.keep_tensors": True})
    doc = nlp("蛴螬ＡB")
    assert doc.text == "蛴螬ＡB"
    assert [piece.strip() for piece in doc._.trf_data.wordpieces.strings[0]] == list("蛴螬ab")


def test_special_tokens_in_a_text_are_only_text(bert):
    wordpiecer = PretrainedEncoder.from_name(bert).wordpiecer
    assert wordpiecer.suffix[0] not in wordpiecer.word_ids("[SEP]")


def test_an_encoder_that_cannot_be_loaded_is_named():
    with pytest.raises(GarnerError, match="Cannot load the encoder 'nobody/nothing'"):
        PretrainedEncoder.from_name("nobody/nothing")
