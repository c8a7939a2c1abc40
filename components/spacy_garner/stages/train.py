"""Run spaCy's training loop without ever deleting an earlier result."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from spacy.cli._util import show_validation_error
from spacy.training.initialize import init_nlp
from spacy.training.loop import DIR_MODEL_BEST, DIR_MODEL_LAST
from spacy.training.loop import train as run_loop
from spacy.util import load_config, walk_dict
from thinc.api import Config

from ..gpu import select_gpu
from .freshness import Step, fingerprint

CHECKPOINTS = DIR_MODEL_BEST, DIR_MODEL_LAST
TRAINING_DATA_KEY = "training_data_fingerprint"


def train(config_path: Path, output: Path, *, gpu_id: str, overrides: dict[str, Any]) -> None:
    """The run writes to `unfinished/`. Only when it has ended do its checkpoints move up to
    `output`, and those that were there to `earlier/`."""
    with show_validation_error(config_path):
        config = load_config(config_path, overrides=overrides)
        step = Step(
            inputs=_input_paths(config.interpolate()),
            settings=config.to_str(),
            outputs=[output / DIR_MODEL_BEST],
        )
    if step.skip():
        return
    gpu = select_gpu(gpu_id)
    with show_validation_error(config_path, hint_fill=False):
        nlp = init_nlp(config, use_gpu=gpu)
    settings = nlp.config.interpolate()
    if 0 < settings["training"]["max_steps"] < settings["training"]["eval_frequency"]:
        # Or the only checkpoint, and so the best, would be the untrained one of step 0.
        nlp.config["training"]["eval_frequency"] = settings["training"]["max_steps"]
    if data := settings["paths"].get("train"):
        nlp.meta[TRAINING_DATA_KEY] = fingerprint(Path(data))
    run = _new_folder(output / "unfinished")
    run_loop(nlp, run, use_gpu=gpu, stdout=sys.stdout, stderr=sys.stderr)
    if existing := [name for name in CHECKPOINTS if (output / name).exists()]:
        earlier = _new_folder(output / "earlier")
        for name in existing:
            (output / name).rename(earlier / name)
        print(f"The previous result is now in {earlier}.")
    for name in CHECKPOINTS:
        (run / name).rename(output / name)
    run.rmdir()
    step.finish()
    print(f"The best pipeline is in {output / DIR_MODEL_BEST}.")


def _new_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    return Path(mkdtemp(prefix=f"{datetime.now(UTC):%Y%m%d-%H%M%S}-", dir=parent))


def _input_paths(config: Config) -> list[Path]:
    """The corpora, and any encoder or sourced pipeline that is a folder."""
    return [
        Path(value)
        for keys, value in walk_dict(config)
        if value and isinstance(value, str) and keys[-1] in ("path", "name", "source")
    ]
