from pathlib import Path

import spacy
from spacy.language import Language
from thinc.api import require_gpu

from ..errors import GarnerError


def load_pipeline(model: str | Path, *, gpu_id: str = "-1") -> Language:
    """A pipeline folder or an installed package."""
    if gpu_id != "-1":
        from ..training.device import choose_gpu

        if (gpu := choose_gpu(gpu_id)) >= 0:
            require_gpu(gpu)
    try:
        return spacy.load(model)
    except OSError as error:
        raise GarnerError(f"Cannot load the pipeline {model}: {error}") from error


def pipeline_folder(model: str) -> Path:
    return spacy.util.get_package_path(model) if spacy.util.is_package(model) else Path(model)
