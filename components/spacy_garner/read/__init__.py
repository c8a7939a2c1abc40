"""Read labelled files into Docs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from spacy.language import Language
from spacy.tokens import Doc, DocBin, Span

from ..errors import GarnerError
from .columns import read_columns
from .jsonl import read_jsonl
from .markup import read_markup
from .record import Record, to_doc

Format = Literal["columns", "markup"]

UNSPACED_LANGUAGES = ("ja", "th", "zh")


def read_docs(
    path: Path, nlp: Language, *, text_format: Format, rename: Mapping[str, str]
) -> list[Doc]:
    """`.spacy` and `.jsonl` files are known by their suffix; others are in `text_format`.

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


def read_doc_bin(path: Path, nlp: Language) -> list[Doc]:
    try:
        return list(DocBin().from_disk(path).get_docs(nlp.vocab))
    except (OSError, ValueError) as error:
        raise GarnerError(f"Cannot read {path} as a .spacy file: {error}") from None


def _read_records(path: Path, lang: str | None, text_format: Format) -> Iterator[Record]:
    if path.suffix.lower() == ".jsonl":
        return read_jsonl(path)
    if text_format == "markup":
        return read_markup(path)
    return read_columns(path, separator="" if lang in UNSPACED_LANGUAGES else " ")
