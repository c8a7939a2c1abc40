"""Turn a trained pipeline into a wheel with a model card."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import srsly
from build import ProjectBuilder
from pyproject_hooks import quiet_subprocess_runner
from spacy.cli.package import package as write_package_folder
from spacy.language import DEFAULT_CONFIG
from spacy.util import load_config, set_dot_to_object, walk_dict
from thinc.api import Config

from .. import __version__
from ..domain import Domain
from ..errors import GarnerError
from .corpus import SplitInfo, info_path
from .evaluate import Report
from .freshness import Step, fingerprint
from .model_card import data_source, write_model_card
from .render import label_colors
from .train import TRAINING_DATA_KEY

# Named here, or spaCy would cap each at today's minor version.
REQUIREMENTS = [f"spacy-garner[train]>={__version__}", "spacy-transformers"]


def package(domain: Domain, model: Path, output: Path, *, train: Path, scores: Path) -> Path:
    train_info = SplitInfo.of(train)
    for path in (model / "meta.json", scores, info_path(train)):
        if not path.is_file():
            raise GarnerError(f"There is no file {path}. Run the earlier steps first.")
    assert train_info is not None
    name = f"{domain.name}_trf"
    wheel = output / f"{name}-{__version__}-py3-none-any.whl"
    step = Step(
        inputs=[model, scores, info_path(train)],
        settings=domain.settings.model_dump(),
        outputs=[wheel],
    )
    if step.skip():
        return wheel
    report = Report.model_validate_json(scores.read_bytes())
    config = config_for_release(load_config(model / "config.cfg", interpolate=True))
    meta = _describe(srsly.read_json(model / "meta.json"), domain, train_info, report)
    if report.model_fingerprint != fingerprint(model):
        raise GarnerError(f"{scores} has the scores of another pipeline. Evaluate {model} first.")
    if meta.get(TRAINING_DATA_KEY) not in (None, fingerprint(train)):
        raise GarnerError(f"{model} was trained on other data than {train}. Train it again.")
    encoder = config["components"].get("transformer", {}).get("model", {}).get("name", "none")
    card = write_model_card(domain, meta, encoder=encoder, train=train_info, report=report)
    # Beside the output, so that the finished wheel arrives by a rename.
    with TemporaryDirectory(dir=output, prefix=".building-") as scratch:
        work = Path(scratch)
        pipeline = shutil.copytree(model, work / "pipeline")
        config.to_disk(pipeline / "config.cfg")
        srsly.write_json(pipeline / "meta.json", meta)
        (pipeline / "README.md").write_text(card, "utf-8")
        write_package_folder(pipeline, work, create_sdist=False)
        builder = ProjectBuilder(work / f"{name}-{__version__}", runner=quiet_subprocess_runner)
        # Deflating the weights takes minutes and saves little.
        built = builder.build("wheel", work, {"--build-option": "--compression=stored"})
        Path(built).replace(wheel)
    step.finish()
    print(f"Wrote {wheel}")
    return wheel


def config_for_release(config: Config) -> Config:
    """Without the training recipe, and without the paths of the machine that trained."""
    released = config.copy()
    for section in ("paths", "system", "corpora", "training", "initialize"):
        released[section] = DEFAULT_CONFIG.interpolate()[section]
    released["training"]["score_weights"] = config["training"]["score_weights"]
    for keys, value in list(walk_dict(released["components"])):
        is_name = keys[-1] == "name" and isinstance(value, str)
        if is_name and (Path(value).is_absolute() or Path(value).exists()):
            set_dot_to_object(released["components"], ".".join(keys), Path(value).name)
    return released


def _describe(meta: Any, domain: Domain, train: SplitInfo, report: Report) -> dict[str, Any]:
    return meta | {
        "name": f"{domain.name.removeprefix(f'{domain.lang}_')}_trf",
        "version": __version__,
        "description": domain.settings.description,
        "requirements": REQUIREMENTS,
        "sources": [data_source(domain, train)],
        "notes": report.summary(),
        "performance": {
            **{f"ents_{key}": value for key, value in report.overall.model_dump().items()},
            "ents_per_type": report.model_dump()["per_label"],
        },
        "colors": label_colors(label for labels in meta["labels"].values() for label in labels),
    }
