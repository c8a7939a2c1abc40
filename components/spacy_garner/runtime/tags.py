"""The BILUO tag scheme. Tag 0 is O; label i owns the tags 4i + 1 to 4i + 4 (B, I, L, U)."""

import numpy as np
from numpy.typing import NDArray

OUTSIDE = 0
BEGIN, INSIDE, LAST, UNIT = range(4)


def count_tags(n_labels: int) -> int:
    return 1 + 4 * n_labels


def encode_span(label: int, length: int) -> list[int]:
    """The tags of an entity of `length` tokens."""
    roles = [UNIT] if length == 1 else [BEGIN, *[INSIDE] * (length - 2), LAST]
    return [1 + 4 * label + role for role in roles]


def decode_spans(tags: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The first positions, last positions and labels of the entities in a legal sequence."""
    labels, roles = np.divmod(tags - 1, 4)
    in_entity = tags != OUTSIDE
    firsts = np.flatnonzero(in_entity & ((roles == BEGIN) | (roles == UNIT)))
    lasts = np.flatnonzero(in_entity & ((roles == LAST) | (roles == UNIT)))
    return firsts, lasts, labels[firsts]


def legal_transitions(n_labels: int) -> NDArray[np.bool_]:
    """Which tag (column) may follow which (row). The extra last row and column are the
    start and the end of the text."""
    size = count_tags(n_labels) + 1
    labels, roles = np.divmod(np.arange(size) - 1, 4)
    roles[[OUTSIDE, -1]] = UNIT  # O and the text's edges neither open nor continue an entity
    stays_open = ((roles == BEGIN) | (roles == INSIDE))[:, None]
    continues = (roles == INSIDE) | (roles == LAST)
    return np.where(stays_open, continues & (labels[:, None] == labels), ~continues)
