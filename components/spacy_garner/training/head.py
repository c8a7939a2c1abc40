"""ENEX-FP's extractor and feature processor (sections 3.3 and 3.4 of the paper):

scores = Linear(Dropout([x; BiLSTM(x)]))
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Model, torch2xp, xp2torch

from ..runtime.blanks import visible_tokens
from .shim import Network, NetworkShim

# cuDNN refuses a sequence of 65,536 steps or more.
STEPS_PER_CALL = 32_768


class BiLstmHead(Network):
    """The two directions are separate LSTMs that each read their text first and the padding
    after it. That keeps padding out of the result and, unlike packing, keeps the fused kernels."""

    part = "head"

    def __init__(self, *, width: int, hidden_width: int, n_tags: int, concatenate: bool) -> None:
        super().__init__()
        self.concatenate = concatenate
        self.rightwards = torch.nn.LSTM(width, hidden_width)
        self.leftwards = torch.nn.LSTM(width, hidden_width)
        self.output = torch.nn.Linear(2 * hidden_width + width * concatenate, n_tags)

    def to_spec(self) -> dict[str, Any]:
        return {
            "width": self.rightwards.input_size,
            "hidden_width": self.rightwards.hidden_size,
            "n_tags": self.output.out_features,
            "concatenate": self.concatenate,
        }

    def forward(self, vectors: torch.Tensor, texts: list[NDArray], dropout: float) -> torch.Tensor:
        """vectors: (tokens, width). texts: for each text, the rows to read, in order."""
        features = [
            _run_lstm(self.rightwards, vectors, texts),
            _run_lstm(self.leftwards, vectors, [rows[::-1] for rows in texts]),
        ]
        if self.concatenate:
            features.append(vectors)
        joined = torch.cat(features, dim=1)
        return self.output(torch.nn.functional.dropout(joined, dropout, self.training))


def _run_lstm(lstm: torch.nn.LSTM, vectors: torch.Tensor, texts: list[NDArray]) -> torch.Tensor:
    on_device = partial(torch.as_tensor, device=vectors.device)
    states = vectors.new_zeros(len(vectors), lstm.hidden_size)
    for grid in _padded_groups(texts):
        real = np.flatnonzero(grid >= 0)
        outputs, memory = [], None
        for rows in on_device(grid).split(STEPS_PER_CALL):
            output, memory = lstm(vectors[rows], memory)
            outputs.append(output)
        output = torch.cat(outputs).flatten(0, 1)
        states[on_device(grid.ravel()[real])] = output[on_device(real)]
    return states


def _padded_groups(texts: list[NDArray]) -> Iterator[NDArray]:
    """(steps, texts) grids of rows, filled up with -1, and never more than half empty."""
    waiting = sorted(filter(len, texts), key=len, reverse=True)
    while waiting:
        group = [rows for rows in waiting if 2 * len(rows) >= len(waiting[0])]
        waiting = waiting[len(group) :]
        grid = np.full((len(group[0]), len(group)), -1)
        for column, rows in enumerate(group):
            grid[: len(rows), column] = rows
        yield grid


def create_head(tok2vec: Model, *, hidden_width: int, concatenate: bool) -> Model:
    return Model(
        "bilstm",
        _forward,
        init=partial(_init, hidden_width=hidden_width, concatenate=concatenate),
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=[NetworkShim(BiLstmHead)],
        attrs={"dropout_rate": 0.0},
    )


def _init(model: Model, X: list[Doc], Y: list, *, hidden_width: int, concatenate: bool) -> None:
    tok2vec = model.layers[0]
    tok2vec.initialize(X=X)
    cast(NetworkShim, model.shims[0]).network = BiLstmHead(
        width=tok2vec.predict(X[:1])[0].shape[1],
        hidden_width=hidden_width,
        n_tags=Y[0].shape[1],
        concatenate=concatenate,
    )


def _forward(model: Model, docs: list[Doc], is_train: bool) -> tuple[list, Callable]:
    xp, shim = model.ops.xp, cast(NetworkShim, model.shims[0])
    by_doc, backprop_tok2vec = model.layers[0](docs, is_train)
    edges = np.cumsum([0, *map(len, docs)]).tolist()
    texts = [edges[i] + np.flatnonzero(visible_tokens(doc)) for i, doc in enumerate(docs)]
    # An empty Doc's array may have any width.
    flat = xp.concatenate([array for array in by_doc if len(array)])
    vectors = xp2torch(flat, requires_grad=is_train, device=shim.device)
    with shim.running(is_train) as head:
        scores = head(vectors, texts, model.attrs["dropout_rate"])

    def backprop(d_scores: list) -> Any:
        scores.backward(xp2torch(xp.concatenate(d_scores), device=shim.device))
        d_vectors = torch.zeros_like(vectors) if vectors.grad is None else vectors.grad
        return backprop_tok2vec(xp.split(torch2xp(d_vectors), edges[1:-1]))

    return xp.split(torch2xp(scores), edges[1:-1]), backprop
