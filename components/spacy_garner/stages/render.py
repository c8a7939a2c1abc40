"""A displaCy page of a pipeline's entities, with one colour per label."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from spacy import displacy
from spacy.language import Language

from ..domain import Domain
from ..errors import GarnerError
from ..read.doc_bin import read_doc_bin
from .freshness import Step
from .load import load_pipeline, pipeline_folder

# Successive multiples of this angle stay far apart on the colour wheel.
GOLDEN_ANGLE = 137.5
DEV_TEXTS_SHOWN = 10


def label_colors(labels: Iterable[str]) -> dict[str, str]:
    return {
        label: f"hsl({(100 + i * GOLDEN_ANGLE) % 360:.0f}, 70%, {(80, 72, 87)[i // 8 % 3]}%)"
        for i, label in enumerate(sorted(set(labels)))
    }


def render_page(nlp: Language, texts: Sequence[str]) -> str:
    colors = label_colors(label for labels in nlp.pipe_labels.values() for label in labels)
    parsed = [displacy.parse_ents(doc) for doc in nlp.pipe(texts)]
    # displaCy escapes the text but not the labels.
    for entity in (entity for doc in parsed for entity in doc["ents"]):
        entity["label"] = escape(entity["label"])
    options = {"colors": {escape(label): color for label, color in colors.items()}}
    body = displacy.render(parsed, style="ent", manual=True, options=options, jupyter=False)
    return (
        f'<!DOCTYPE html>\n<html lang="{nlp.lang}">\n<meta charset="utf-8">\n'
        f'<title>Entities</title>\n<body style="font-family: sans-serif; margin: 1.5em">\n'
        f"{body}\n</body>\n</html>\n"
    )


def example_texts(domain: Domain, corpus: Path | None) -> list[str]:
    if domain.settings.examples:
        return domain.settings.examples
    if corpus is None:
        raise GarnerError(f"{domain.path} has no examples. Add some, or give --corpus.")
    docs = read_doc_bin(corpus / "dev.spacy", Language())
    return [doc.text for doc in docs[:DEV_TEXTS_SHOWN]]


def render(model: str, texts: Sequence[str], output: Path) -> None:
    step = Step(inputs=[pipeline_folder(model)], settings=list(texts), outputs=[output])
    if not step.skip():
        output.write_text(render_page(load_pipeline(model), texts), "utf-8")
        step.finish()
        print(f"Wrote {output}")
