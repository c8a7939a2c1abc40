"""spaCy's own `.spacy` files."""

from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc, DocBin

from ..errors import GarnerError
from .record import Mention, Record, to_doc


def read_doc_bin(path: Path, nlp: Language) -> list[Doc]:
    """The Docs get `nlp`'s tokens: spaCy's scorer rounds a predicted span out to the gold
    tokens, so coarser ones would count part of a word as the whole."""
    try:
        stored = list(DocBin().from_disk(path).get_docs(nlp.vocab))
    except (OSError, ValueError) as error:
        raise GarnerError(f"Cannot read {path} as a .spacy file: {error}") from None
    return [_retokenized(doc, nlp, f"{path}, text {i}") for i, doc in enumerate(stored, start=1)]


def _retokenized(stored: Doc, nlp: Language, place: str) -> Doc:
    mentions = [Mention(ent.start_char, ent.end_char, ent.label_) for ent in stored.ents]
    doc = to_doc(Record(stored.text, mentions, place), nlp)
    unknown = {
        token.idx + i
        for token in stored
        if token.ent_iob_ != "O" and not token.ent_type
        for i in range(len(token))
    }
    if unknown:
        outside = (token for token in doc if not token.ent_type)
        missing = [t for t in outside if not unknown.isdisjoint(range(t.idx, t.idx + len(t)))]
        doc.set_ents([], missing=[doc[t.i : t.i + 1] for t in missing], default="unmodified")
    return doc
