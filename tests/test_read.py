import json

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin
from spacy_garner.errors import GarnerError
from spacy_garner.read import read_docs
from spacy_garner.read.record import Mention, Record, to_doc

from .toys import spans_of

TOKENIZER = {"nlp": {"tokenizer": {"@tokenizers": "garner.Tokenizer.v1"}}}
ZH, EN = (spacy.blank(lang, config=TOKENIZER) for lang in ("zh", "en"))
COLUMNS = "文 B-road\n一 I-road\n路 I-road\n98 B-no\n号 I-no\n旁 O\n\n东 B-road\n西 B-road\n"
EXPECTED = [
    ("文一路98号旁", [(0, 3, "ROAD"), (3, 6, "NO")]),
    ("东西", [(0, 1, "ROAD"), (1, 2, "ROAD")]),
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.txt", nlp=ZH, text_format="columns", rename=None):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        docs = read_docs(path, nlp, text_format=text_format, rename=rename or {})
        return [(doc.text, spans_of(doc)) for doc in docs]

    return read


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        "\ufeff" + COLUMNS.replace("\n", "\r\n"),
        COLUMNS.replace(" ", "\t").rstrip(),
        COLUMNS.replace(" ", "  ").replace("\n\n", "\n \t\n\n\n"),
        "-DOCSTART- -X- O\n\n" + COLUMNS.lower(),
        COLUMNS.replace("I-road", "I-Road"),
        COLUMNS.replace("road\n", "road O\n"),
        "文 B-road\n一 M-road\n路 E-road\n98 B-no\n号 E-no\n旁 O\n\n东 S-road\n西 S-road\n",
        "文 B-road\n一 I-road\n路 L-road\n98 B-no\n号 L-no\n旁 O\n\n东 U-road\n西 U-road\n",
        "文 I-road\n一 I-road\n路 I-road\n98 I-no\n号 I-no\n旁 O\n\n东 I-road\n西 B-road\n",
    ],
)
def test_column_files_as_people_save_them(read, content):
    assert read(content) == EXPECTED


def test_columns_with_spaces(read):
    assert read("late B-D\nblight I-D\nhere O", nlp=EN) == [("late blight here", [(0, 11, "D")])]
    assert read("甲 B-X\n  O\n \tO\n乙 B-X") == [("甲  乙", [(0, 1, "X"), (3, 4, "X")])]
    assert read("甲 B-X O\n  I-X I-X\n乙 I-X O") == [("甲 乙", [(0, 3, "X")])]


def test_a_conll_suffix_overrides_the_domains_format(read):
    assert read(COLUMNS, "a.conll", text_format="markup") == EXPECTED


def test_labels_are_renamed_in_any_case(read):
    assert read("稻 B-cro", rename={"Cro": "CROP"}) == [("稻", [(0, 1, "CROP")])]


def test_markup(read):
    content = "\ufeffl'[oïdium](MALADIE) du #[blé dur](culture)\r\n\r\nRien.\r\n"
    assert read(content, nlp=EN, text_format="markup") == [
        ("l'oïdium du #blé dur", [(2, 8, "MALADIE"), (13, 20, "CULTURE")]),
        ("Rien.", []),
    ]


def test_jsonl_spans_are_trimmed_and_split_tokens(read):
    spans = [{"start": 11, "end": 16, "label": "B"}, {"start": 4, "end": 11, "label": "A"}]
    line = json.dumps({"text": "antilimaces blé \u2028.", "spans": spans}, ensure_ascii=False)
    assert read(f"\n{line}\n", "a.JSONL", EN) == [
        ("antilimaces blé \u2028.", [(4, 11, "A"), (12, 15, "B")])
    ]


def test_a_spacy_file_keeps_its_missing_annotation(tmp_path):
    doc = EN("rust on wheat")
    doc.set_ents([doc.char_span(0, 4, "d")], outside=[doc[1:2]], default="missing")
    DocBin(docs=[doc]).to_disk(tmp_path / "a.spacy")
    (copy,) = read_docs(tmp_path / "a.spacy", EN, text_format="columns", rename={})
    assert [(t.ent_iob_, t.ent_type_) for t in copy] == [("B", "D"), ("O", ""), ("", "")]


def jsonl(*spans):
    rows = [{"start": start, "end": end, "label": "X"} for start, end in spans]
    return "\n" + json.dumps({"text": "ab cd", "spans": rows})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "甲 O\n乙\n", "line 2: expected a token"),
        ("a.txt", "token tag\n甲 O\n", "line 1: expected a token"),
        ("a.txt", "甲 O\n".encode("gb18030"), "not UTF-8"),
        ("a.txt", "\n\n", "has no texts"),
        ("a.jsonl", "{", "line 1: the line: Invalid JSON"),
        ("a.jsonl", '{"text": "a", "entities": []}', "line 1: spans: Field required"),
        ("a.jsonl", jsonl((3, 9)), "line 2: the X entity at 3-9 is empty or outside"),
        ("a.jsonl", jsonl((2, 3)), "line 2: the X entity at 2-3 is empty"),
        ("a.jsonl", jsonl((0, 4), (3, 5)), "line 2: the entities 'ab c' and 'cd' overlap"),
        ("a.spacy", "text", "as a .spacy file"),
    ],
)
def test_bad_files_are_named_with_the_cause(read, name, content, message):
    with pytest.raises(GarnerError, match=f"{name}.*{message}"):
        read(content, name)


def test_broken_markup_is_refused(read):
    with pytest.raises(GarnerError, match="line 2: a square bracket"):
        read("ok\n[blé] (CULTURE)", text_format="markup")


@given(st.lists(st.tuples(st.text("ab1 é\u0301#'麦\n", max_size=5), st.text("ab1#麦", min_size=1))))
def test_no_mention_is_lost_or_moved(parts):
    text, mentions = "", []
    for gap, name in parts:
        mentions.append(Mention(len(text + gap), len(text + gap + name), "X"))
        text += gap + name
    doc = to_doc(Record(text, mentions, "here"), EN)
    assert (doc.text, spans_of(doc)) == (text, mentions)
