"""A linear-chain CRF (Lafferty et al., 2001), for training and for decoding.

    score(y) = sum_t scores[t, y_t] + sum_t transitions[y_{t-1}, y_t]
    P(y) = exp(score(y)) / Z

A score or transition of minus infinity forbids that tag or step.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

# Keeps every permitted path representable as a float64 product.
LOWEST_RELATIVE_SCORE = -150.0


class Lattice:
    """All tag sequences of a batch of texts.

    scores: (tokens, tags), the texts one after another.
    lengths: tokens per text; zero is fine.
    transitions: (tags + 1, tags + 1). The last row starts a text, the last column ends it.

    Rows are held step by step, longest text first, so a step is one slice and nothing is padded.
    """

    def __init__(self, scores: NDArray, lengths: Sequence[int], transitions: NDArray) -> None:
        sizes = np.array([length for length in lengths if length], dtype=np.intp)
        ends = np.cumsum(sizes)
        steps = np.arange(len(scores)) - np.repeat(ends - sizes, sizes)
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        self._widths = np.bincount(steps)
        self._offsets = np.cumsum(self._widths) - self._widths
        self._rows = self._offsets[steps] + np.repeat(ranks, sizes)
        self._continuing = np.flatnonzero(steps)
        self._first = slice(0, len(sizes))
        self._last = self._rows[ends - 1]
        self._transitions = transitions[:-1, :-1]
        self._scores = np.empty_like(scores)
        self._scores[self._rows] = scores
        self._scores[self._first] += transitions[-1, :-1]
        self._scores[self._last] += transitions[:-1, -1]

    def _steps(self, *, backwards: bool = False) -> Iterator[tuple[slice, slice]]:
        """For each step but the first: the rows of the step before it, and its own."""
        offsets, widths = self._offsets.tolist(), self._widths.tolist()
        for step in range(1, len(widths))[:: -1 if backwards else 1]:
            before, here, width = offsets[step - 1], offsets[step], widths[step]
            yield slice(before, before + width), slice(here, here + width)

    def best_path(self) -> NDArray[np.intp]:
        """The Viterbi tag of every token."""
        best = self._scores.copy()
        for before, here in self._steps():
            best[here] += (best[before, :, None] + self._transitions).max(axis=1)
            # Without this, float32 loses the differences between tags in a long text.
            best[here] -= best[here].max(axis=1, keepdims=True)
        path = best.argmax(axis=1)
        into = self._transitions.T
        for before, here in self._steps(backwards=True):
            path[before] = (best[before] + into[path[here]]).argmax(axis=1)
        return path[self._rows]

    @cached_property
    def _moves(self) -> NDArray:
        return np.exp(self._transitions, dtype=np.float64)

    @cached_property
    def _forward(self) -> tuple[NDArray, NDArray, float]:
        """Rabiner's scaled forward pass: alpha, the potentials over their scale, and log Z."""
        peaks = self._scores.max(axis=1, keepdims=True).astype(np.float64)
        potentials = np.exp(np.maximum(self._scores - peaks, LOWEST_RELATIVE_SCORE))
        potentials[np.isneginf(self._scores)] = 0.0
        alpha = potentials.copy()
        scales = alpha.sum(axis=1, keepdims=True)
        alpha /= scales
        for before, here in self._steps():
            reached = (alpha[before] @ self._moves) * potentials[here]
            scales[here] = reached.sum(axis=1, keepdims=True)
            alpha[here] = reached / scales[here]
        potentials /= scales
        return alpha, potentials, float(peaks.sum() + np.log(scales).sum())

    @cached_property
    def _beta(self) -> NDArray:
        _, potentials, _ = self._forward
        beta = np.ones_like(potentials)
        for before, here in self._steps(backwards=True):
            beta[before] = (beta[here] * potentials[here]) @ self._moves.T
        return beta

    def log_partition(self) -> float:
        """log Z, summed over the texts."""
        return self._forward[2]

    def expected_counts(self) -> tuple[NDArray, NDArray]:
        """The gradient of log Z: each tag's probability at each token, and how often each
        transition is expected."""
        alpha, potentials, _ = self._forward
        marginals = alpha * self._beta
        before, here = self._rows[self._continuing - 1], self._rows[self._continuing]
        moves = np.zeros((len(self._moves) + 1,) * 2)
        # einsum, since a BLAS product this large wakes threads that then compete with torch's.
        pairs = np.einsum("ti,tj->ij", alpha[before], (potentials * self._beta)[here])
        moves[:-1, :-1] = self._moves * pairs
        moves[-1, :-1] = marginals[self._first].sum(axis=0)
        moves[:-1, -1] = marginals[self._last].sum(axis=0)
        return marginals[self._rows], moves

    def segment_probabilities(self, path: NDArray, firsts: NDArray, lasts: NDArray) -> NDArray:
        """For each stretch of tokens, the probability that it has the tags it has in `path`."""
        alpha, potentials, _ = self._forward
        tokens, rows = self._continuing, self._rows
        gains = np.zeros(len(path))
        gains[tokens] = np.log(
            self._moves[path[tokens - 1], path[tokens]] * potentials[rows[tokens], path[tokens]]
        )
        totals = np.cumsum(gains)
        edges = alpha[rows[firsts], path[firsts]] * self._beta[rows[lasts], path[lasts]]
        return np.minimum(edges * np.exp(totals[lasts] - totals[firsts]), 1.0)


def constrain(scores: NDArray, tags: NDArray) -> NDArray:
    """Forbid every tag but the given one at each token. A negative tag leaves the token free."""
    allowed = (tags[:, None] < 0) | (tags[:, None] == np.arange(scores.shape[1]))
    return np.where(allowed, scores, -np.inf)


def negative_log_likelihood(
    scores: NDArray, lengths: Sequence[int], transitions: NDArray, tags: NDArray
) -> tuple[float, NDArray, NDArray]:
    """-log P(the known tags), and its gradients for the scores and the transitions.

    Tokens with a negative tag are summed over (Tsuboi et al., 2008).
    """
    everything = Lattice(scores, lengths, transitions)
    annotated = Lattice(constrain(scores, tags), lengths, transitions)
    d_scores, d_transitions = (
        (expected - observed).astype(scores.dtype)
        for expected, observed in zip(
            everything.expected_counts(), annotated.expected_counts(), strict=True
        )
    )
    return everything.log_partition() - annotated.log_partition(), d_scores, d_transitions
