from pathlib import Path

import spacy
from spacy.language import Language

from ..errors import GarnerError


def load_pipeline(model: str) -> Language:
    """A pipeline folder or an installed package."""
    try:
        return spacy.load(model)
    except OSError as error:
        raise GarnerError(f"Cannot load the pipeline {model}: {error}") from error


def pipeline_folder(model: str) -> Path:
    return spacy.util.get_package_path(model) if spacy.util.is_package(model) else Path(model)
