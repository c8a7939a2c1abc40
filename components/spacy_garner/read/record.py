"""A labelled text as readers give it, and its conversion to a Doc."""

from itertools import pairwise
from typing import NamedTuple, cast

from spacy.language import Language
from spacy.tokens import Doc, Span

from ..errors import GarnerError
from ..runtime.blanks import is_blank


class Mention(NamedTuple):
    start: int
    end: int
    label: str


class Record(NamedTuple):
    text: str
    mentions: list[Mention]
    place: str


def to_doc(record: Record, nlp: Language) -> Doc:
    """No mention is lost: a token that one cuts is split, and blanks at its edges are trimmed."""
    mentions = sorted(_trimmed(mention, record) for mention in record.mentions)
    for left, right in pairwise(mentions):
        if right.start < left.end:
            names = " and ".join(repr(record.text[m.start : m.end]) for m in (left, right))
            raise GarnerError(f"{record.place}: the entities {names} overlap.")
    cuts = {offset for mention in mentions for offset in (mention.start, mention.end)}
    words, spaces = [], []
    for token in nlp.make_doc(record.text):
        inner = [i for i in range(1, len(token)) if token.idx + i in cuts]
        words += [token.text[i:j] for i, j in pairwise([0, *inner, len(token)])]
        spaces += [False] * len(inner) + [bool(token.whitespace_)]
    doc = Doc(nlp.vocab, words=words, spaces=spaces)
    doc.ents = [cast(Span, doc.char_span(*mention)) for mention in mentions]
    return doc


def _trimmed(mention: Mention, record: Record) -> Mention:
    start, end, label = mention
    if not 0 <= start < end <= len(record.text) or is_blank(record.text[start:end]):
        raise GarnerError(
            f"{record.place}: the {label} entity at {start}-{end} is empty or outside its text "
            f"of {len(record.text)} characters."
        )
    while is_blank(record.text[start]):
        start += 1
    while is_blank(record.text[end - 1]):
        end -= 1
    return Mention(start, end, label)
