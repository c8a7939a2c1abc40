"""Convert a domain's files to train, dev and test sets, with no dev or test text in train."""

import unicodedata
import zlib
from collections.abc import Mapping
from pathlib import Path

import regex
import spacy
from pydantic import BaseModel
from spacy.language import Language
from spacy.tokens import Doc, DocBin

from ..domain import SPLITS, Domain, Split
from ..errors import GarnerError
from ..read import read_docs
from .freshness import Step

MOST_CUT_ENTITIES = 0.1
SLICES = 10
SLICE_OF: dict[Split, int] = {"dev": 0, "test": 1}


class SplitInfo(BaseModel):
    """Saved beside each `.spacy` file, so that a score can say what it was measured on."""

    origin: str
    texts: int
    entities: int
    caveat: str = ""
    is_domain_data: bool = False

    @classmethod
    def of(cls, data: Path) -> "SplitInfo | None":
        path = info_path(data)
        return cls.model_validate_json(path.read_bytes()) if path.is_file() else None


def info_path(data: Path) -> Path:
    return data.with_suffix(".info.json")


def text_key(text: str, *, mask_codes: bool) -> str:
    """Equal for texts that differ only in case, width, accents, spacing or punctuation."""
    key = regex.sub(r"[^\p{L}\p{N}]", "", unicodedata.normalize("NFKD", text).casefold())
    if mask_codes:
        key = regex.sub("[0-9]", "0", regex.sub("[a-z]", "a", key))
    return key or text


def build_corpus(domain: Domain, assets: Path, output: Path, given: Mapping[Split, Path]) -> None:
    """`given` files replace the domain's. A split without any file is a slice of train."""
    data = domain.settings.data
    paths = {s: [given[s]] if s in given else domain.paths(s, assets) for s in SPLITS}
    if not paths["train"]:
        raise GarnerError(f"{domain.path} names no training file.")
    targets = {split: output / f"{split}.spacy" for split in SPLITS}
    language = {key: domain.recipe["nlp"][key] for key in ("lang", "tokenizer")}
    step = Step(
        inputs=[path for split in SPLITS for path in paths[split]],
        settings=[data.model_dump(), language, {s: [p.name for p in paths[s]] for s in SPLITS}],
        outputs=[*targets.values(), *map(info_path, targets.values())],
    )
    if step.skip():
        return
    nlp = spacy.blank(domain.lang, config={"nlp": language})
    docs = {
        split: [
            doc
            for path in paths[split]
            for doc in read_docs(path, nlp, text_format=data.format, rename=data.rename)
        ]
        for split in SPLITS
    }
    dropped = hold_out(docs, mask_codes=data.mask_codes)
    for split in SPLITS:
        check_split(split, docs[split], nlp, data.format)
        source = split if paths[split] else "train"
        origin = given[source].name if source in given else data.title
        info = SplitInfo(
            origin=f"{origin}, {split} set" if paths[split] else f"a held-out slice of {origin}",
            texts=len(docs[split]),
            entities=sum(len(doc.ents) for doc in docs[split]),
            caveat="" if "train" in given else data.caveat,
            is_domain_data=source not in given,
        )
        DocBin(attrs=["ENT_IOB", "ENT_TYPE"], docs=docs[split]).to_disk(targets[split])
        info_path(targets[split]).write_text(info.model_dump_json(indent=2), "utf-8")
        print(f"{split}: {info.texts} texts, {info.entities} entities ({info.origin})")
    print(f"Left out {dropped} training texts that also occur in dev or test.")
    step.finish()


def check_split(split: Split, docs: list[Doc], nlp: Language, text_format: str) -> None:
    if not docs:
        raise GarnerError(
            f"No text is left for the {split} set. Give more training text, or dev and test "
            "files that do not repeat it."
        )
    entities = sum(len(doc.ents) for doc in docs)
    if not entities:
        raise GarnerError(
            f"The {split} set has no entities. Are its files labelled, and in the format that "
            f"their suffix or the domain ({text_format}) says?"
        )
    cut = 0
    for doc in docs:
        tokenized = nlp.make_doc(doc.text)
        cut += sum(tokenized.char_span(ent.start_char, ent.end_char) is None for ent in doc.ents)
    if cut:
        message = (
            f"{cut} of the {entities} entities in the {split} set start or end inside a token, "
            "so the model cannot find them. `words = false` in [nlp.tokenizer] cuts everywhere."
        )
        if cut > MOST_CUT_ENTITIES * entities:
            raise GarnerError(message)
        print(message)


def hold_out(docs: dict[Split, list[Doc]], *, mask_codes: bool) -> int:
    """Drop the training texts that dev or test has, then fill an empty dev or test from train.

    A text's slice follows from the text alone, so copies stay together and a growing corpus
    never moves a test text into train. Returns the number of dropped texts.
    """
    held = {text_key(doc.text, mask_codes=mask_codes) for doc in docs["dev"] + docs["test"]}
    slices = {number: split for split, number in SLICE_OF.items() if not docs[split]}
    candidates, docs["train"], dropped = docs["train"], [], 0
    for doc in candidates:
        key = text_key(doc.text, mask_codes=mask_codes)
        if key in held:
            dropped += 1
        else:
            docs[slices.get(zlib.crc32(key.encode()) % SLICES, "train")].append(doc)
    return dropped
