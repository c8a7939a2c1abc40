"""Places in a pipeline where activations can be shifted and their gradient read.

Weights are never touched, and a parameter's `.grad`, which mixes sub-batches, is never read.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from spacy.language import Language
from spacy.pipeline import EntityRecognizer
from spacy_transformers import Transformer
from thinc.api import Model
from transformers import PreTrainedModel

# One torch or thinc array per example.
PerExample = list[Any]


@contextmanager
def _around(model: Model, wrapper: Callable) -> Iterator[None]:
    """Run `wrapper(forward, is_train)` in place of a thinc model's forward pass."""
    forward = model._func
    model.replace_callbacks(
        lambda node, docs, is_train: wrapper(lambda: forward(node, docs, is_train), is_train),
        init=model.init,
    )
    try:
        yield
    finally:
        model.replace_callbacks(forward, init=model.init)


@contextmanager
def tap_embeddings(encoder: Model, shifts: PerExample) -> Iterator[PerExample]:
    """Add `shifts`, if any, to a transformer's word embeddings; yield their gradients."""
    gradients: PerExample = []
    rows_per_example: list[int] = []

    def count_rows(forward: Callable, is_train: bool) -> Any:
        batch, backprop = forward()
        if is_train:
            rows_per_example[:] = map(len, batch.spans)
        return batch, backprop

    def shift(table: torch.nn.Module, inputs: Any, embedded: torch.Tensor) -> torch.Tensor:
        if not torch.is_grad_enabled():
            return embedded
        if shifts:
            embedded = embedded + torch.cat(shifts)
        embedded.requires_grad_()  # the table itself may be frozen
        # A stock transformer in fp16 overflows now and then, and discards only its own step.
        embedded.register_hook(
            lambda d: gradients.extend(d.nan_to_num(0.0, 0.0, 0.0).split(rows_per_example))
        )
        return embedded

    modules = (m for node in encoder.walk() for shim in node.shims for m in shim._model.modules())
    transformer = next(module for module in modules if isinstance(module, PreTrainedModel))
    with (
        transformer.get_input_embeddings().register_forward_hook(shift),
        _around(encoder, count_rows),
    ):
        yield gradients


@contextmanager
def tap_contextual(tok2vec: Model, shifts: PerExample) -> Iterator[PerExample]:
    """Add `shifts`, if any, to the token vectors that a recogniser reads; yield their gradients."""
    gradients: PerExample = []

    def shift(forward: Callable, is_train: bool) -> Any:
        vectors, backprop = forward()
        if is_train and shifts:
            vectors = [v + s if len(v) else v for v, s in zip(vectors, shifts, strict=True)]

        def record(d_vectors: PerExample) -> Any:
            gradients.extend(d.copy() for d in d_vectors)
            return backprop(d_vectors)

        return vectors, record

    with _around(tok2vec, shift):
        yield gradients


def find_encoders(nlp: Language, names: list[str]) -> list[Model]:
    """The transformers of these components, whether shared or inside a recogniser."""
    pipes = [nlp.get_pipe(name) for name in names]
    return [pipe.model for pipe in pipes if isinstance(pipe, Transformer)] + [
        node
        for tok2vec in find_recogniser_inputs(nlp, names)
        for node in tok2vec.walk()
        if node.name in ("garner-encoder", "transformer")
    ]


def find_recogniser_inputs(nlp: Language, names: list[str]) -> list[Model]:
    """The layers that give each entity recogniser among these components its token vectors."""
    layers = []
    for name in names:
        pipe: Any = nlp.get_pipe(name)
        model = getattr(pipe, "model", None)
        is_recogniser = "doc.ents" in nlp.get_pipe_meta(name).assigns
        if is_recogniser and isinstance(model, Model) and model.has_ref("tok2vec"):
            tok2vec = model.get_ref("tok2vec")
            # spaCy's `ner` counts its flattening and projection as part of the tok2vec.
            layers.append(tok2vec.layers[0] if isinstance(pipe, EntityRecognizer) else tok2vec)
    return layers
