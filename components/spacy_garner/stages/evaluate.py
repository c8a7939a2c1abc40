"""Score a pipeline on labelled data: exact spans with the right label."""

from pathlib import Path

from pydantic import BaseModel
from spacy.training import Example

from ..errors import GarnerError
from ..gpu import select_gpu
from ..read.doc_bin import read_doc_bin
from .corpus import SplitInfo, info_path
from .freshness import Step, fingerprint
from .load import load_pipeline, pipeline_folder


class Score(BaseModel):
    p: float
    r: float
    f: float

    def cells(self) -> list[str]:
        return [f"{100 * value:.2f}" for value in (self.p, self.r, self.f)]


class Report(BaseModel):
    model_fingerprint: str
    data: SplitInfo
    overall: Score
    per_label: dict[str, Score]

    def summary(self) -> str:
        precision, recall, f1 = self.overall.cells()
        return (
            f"F1 {f1} (precision {precision}, recall {recall}) on {self.data.origin}: "
            f"{self.data.texts} texts, {self.data.entities} entities; one seed. {self.data.caveat}"
        ).strip()


def evaluate(model: str, data: Path, output: Path, *, gpu_id: str) -> Report:
    step = Step(
        inputs=[pipeline_folder(model), data, info_path(data)], settings=None, outputs=[output]
    )
    if not step.skip():
        output.write_text(_score(model, data, gpu_id).model_dump_json(indent=2), "utf-8")
        step.finish()
    return Report.model_validate_json(output.read_bytes())


def _score(model: str, data: Path, gpu_id: str) -> Report:
    select_gpu(gpu_id)
    nlp = load_pipeline(model)
    gold = read_doc_bin(data, nlp)
    entities = sum(len(doc.ents) for doc in gold)
    if not entities:
        raise GarnerError(f"{data} has no entities to score against.")
    # The pipeline sees only the text. Sorting lets its batches hold texts of one length.
    scores = nlp.evaluate([Example(nlp.make_doc(doc.text), doc) for doc in sorted(gold, key=len)])
    if "ents_f" not in scores:
        raise GarnerError(f"The pipeline {model} has no entity recogniser.")
    return Report(
        model_fingerprint=fingerprint(pipeline_folder(model)),
        data=SplitInfo.of(data) or SplitInfo(origin=data.name, texts=len(gold), entities=entities),
        overall=Score(p=scores["ents_p"], r=scores["ents_r"], f=scores["ents_f"]),
        per_label=dict(sorted(scores["ents_per_type"].items())),
    )
