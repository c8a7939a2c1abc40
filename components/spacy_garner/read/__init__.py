"""Read labelled files into Docs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from spacy.language import Language
from spacy.tokens import Doc, Span

from ..errors import GarnerError
from .columns import read_columns
from .doc_bin import read_doc_bin
from .jsonl import read_jsonl
from .markup import read_markup
from .record import Record, to_doc

Format = Literal["columns", "markup"]

UNSPACED_LANGUAGES = ("ja", "th", "zh")
COLUMN_SUFFIXES = (".bio", ".bmes", ".conll", ".iob")


def read_docs(
    path: Path, nlp: Language, *, text_format: Format, rename: Mapping[str, str]
) -> list[Doc]:
    """A file whose suffix does not tell its format is in `text_format`.

    Labels are put in upper case, then renamed.
    """
    if not path.is_file():
        raise GarnerError(f"There is no file {path}.")
    if path.suffix.lower() == ".spacy":
        docs = read_doc_bin(path, nlp)
    else:
        docs = [to_doc(record, nlp) for record in _read_records(path, nlp.lang, text_format)]
    docs = [doc for doc in docs if len(doc)]
    if not docs:
        raise GarnerError(f"{path} has no texts.")
    names = {old.upper(): new for old, new in rename.items()}
    for doc in docs:
        labels = ((ent, ent.label_.upper()) for ent in doc.ents)
        renamed = [Span(doc, ent.start, ent.end, names.get(name, name)) for ent, name in labels]
        doc.set_ents(renamed, default="unmodified")
    return docs


def _read_records(path: Path, lang: str | None, text_format: Format) -> Iterator[Record]:
    if path.suffix.lower() == ".jsonl":
        return read_jsonl(path)
    if text_format == "markup" and path.suffix.lower() not in COLUMN_SUFFIXES:
        return read_markup(path)
    return read_columns(path, separator="" if lang in UNSPACED_LANGUAGES else " ")
