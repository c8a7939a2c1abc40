"""The encoder as a thinc model that spacy-transformers' component and listeners can use."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.tokens import Doc
from spacy.util import logger
from spacy_transformers.layers import split_trf_batch, trfs2arrays
from thinc.api import Model, chain

from ..errors import GarnerError
from ..runtime.windows import Window, plan_windows
from .prepare_encoder import add_unknown_characters, fold_characters
from .pretrained import PretrainedEncoder
from .shim import NetworkShim
from .stitched import StitchedBatch

PIECES_PER_CALL = 2048
PADDING_STEP = 8


@dataclass(frozen=True)
class EncoderSettings:
    name: str
    window: int
    overlap: int
    fold_case: bool
    train_embeddings: bool
    precision: str


def create_encoder(settings: EncoderSettings) -> Model:
    if not 0 <= settings.overlap < settings.window:
        raise GarnerError("The encoder's overlap must be at least 0 and below its window.")
    return Model(
        "garner-encoder",
        _forward,
        init=_init,
        dims={"nO": None},
        shims=[NetworkShim(PretrainedEncoder, precision=settings.precision)],
        attrs={
            # thinc does not store these objects, so the config stays in charge after loading.
            "settings": settings,
            "replace_listener": _replace_listener,
            "replace_listener_cfg": _replace_listener_config,
        },
    )


def load_encoder(model: Model, words: Iterable[str]) -> None:
    """Load the pretrained weights, unless the model has some, and prepare them for the words."""
    shim, settings = cast(NetworkShim, model.shims[0]), model.attrs["settings"]
    if shim.is_ready:
        return
    encoder = PretrainedEncoder.from_name(settings.name)
    fold_characters(encoder.wordpiecer, fold_case=settings.fold_case)
    added = add_unknown_characters(encoder, words)
    logger.info("Added %d characters to the encoder's vocabulary", len(added))
    shim.network = encoder
    model.set_dim("nO", encoder.transformer.config.hidden_size)


def _init(model: Model, X: list[Doc] | None = None, Y: Any = None) -> None:
    load_encoder(model, {token.text for doc in X or [] for token in doc})


def _forward(model: Model, docs: list[Doc], is_train: bool) -> tuple[StitchedBatch, Callable]:
    shim, settings = cast(NetworkShim, model.shims[0]), model.attrs["settings"]
    with shim.running(is_train) as encoder:
        size = min(settings.window, encoder.longest_window)
        overlap = settings.overlap * size // settings.window
        pieces = encoder.wordpiecer.split(docs)
        plans = [plan_windows(len(each.ids), size=size, overlap=overlap) for each in pieces]
        windows = [(pieces[i].ids, window) for i, plan in enumerate(plans) for window in plan]
        if is_train:
            encoder.transformer.get_input_embeddings().requires_grad_(settings.train_embeddings)
            vectors = encoder(windows, max(window.end - window.start for _, window in windows))
        else:
            vectors = _encode_by_length(encoder, windows)

    def backprop(d_vectors: torch.Tensor) -> list[Doc]:
        vectors.backward(d_vectors)
        return docs

    return StitchedBatch.create(docs, pieces, plans, vectors, encoder.wordpiecer), backprop


def _encode_by_length(
    encoder: PretrainedEncoder, windows: list[tuple[NDArray, Window]]
) -> torch.Tensor:
    """A window's padding depends on its own length alone: in bf16, other padding rounds
    differently, and a text's entities would depend on its neighbours."""
    by_width = defaultdict(list)
    for number, (_, window) in enumerate(windows):
        by_width[ceil((window.end - window.start) / PADDING_STEP) * PADDING_STEP].append(number)
    sizes = [window.keep_end - window.keep_start for _, window in windows]
    edges = np.cumsum([0, *sizes]).tolist()
    transformer = encoder.transformer
    vectors = torch.empty(edges[-1], transformer.config.hidden_size, device=transformer.device)
    for width, numbers in by_width.items():
        per_call = max(1, PIECES_PER_CALL // width)
        for i in range(0, len(numbers), per_call):
            group = numbers[i : i + per_call]
            rows = np.concatenate([np.arange(edges[n], edges[n + 1]) for n in group])
            encoded = encoder([windows[n] for n in group], width)
            vectors[torch.as_tensor(rows, device=vectors.device)] = encoded
    return vectors


def _replace_listener(encoder: Model) -> Model:
    return chain(encoder, split_trf_batch())


def _replace_listener_config(encoder: dict, listener: dict) -> dict:
    return {
        "@architectures": "garner.EncoderTok2Vec.v1",
        "encoder": encoder,
        "pooling": listener["pooling"],
        "grad_factor": listener.get("grad_factor", 1.0),
    }


def encoder_as_tok2vec(encoder: Model, pooling: Model, grad_factor: float) -> Model:
    """The encoder inside a component: what `replace_listeners` turns a listener into."""
    return chain(_replace_listener(encoder), trfs2arrays(pooling, grad_factor))
