"""The transformer's output travels to its listeners on `doc._.trf_data`."""

from collections.abc import Sequence
from typing import Any

from spacy.tokens import Doc
from thinc.api import Model

from ..errors import GarnerError

TRF_DATA_KEY: Any = ("._.", "trf_data", None, None)


def _listeners(model: Model) -> list[Model]:
    return [node for node in model.walk() if node.name == "transformer-listener"]


def require_tensors(model: Model, docs: Sequence[Doc]) -> None:
    """A listener that finds nothing hands on zeros, which would decode to nonsense."""
    if _listeners(model) and any(
        len(doc) and doc.user_data.get(TRF_DATA_KEY) is None for doc in docs
    ):
        raise GarnerError("crf_ner listens to a transformer, but none has run on this Doc.")


def release_tensors(model: Model, docs: Sequence[Doc]) -> None:
    """Drop the tensors if the transformer has marked this model's listener as their last user."""
    if any(getattr(listener, "releases_tensors", False) for listener in _listeners(model)):
        for doc in docs:
            doc.user_data.pop(TRF_DATA_KEY, None)
