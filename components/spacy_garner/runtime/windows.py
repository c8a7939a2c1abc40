"""Cut a long sequence of wordpieces into overlapping windows for the encoder."""

from itertools import pairwise
from math import ceil
from typing import NamedTuple


class Window(NamedTuple):
    """The encoder reads `start:end`; the vectors of `keep_start:keep_end` are used."""

    start: int
    end: int
    keep_start: int
    keep_end: int


def plan_windows(length: int, *, size: int, overlap: int) -> list[Window]:
    """The fewest equal windows of at most `size` pieces that share at least `overlap`.

    Every piece is kept from exactly one window, the one where it has more context. The kept
    vectors form one sequence again, so the layers above never see a window's edge.
    """
    if length <= size:
        return [Window(0, length, 0, length)] if length else []
    count = ceil((length - overlap) / (size - overlap))
    width = ceil((length + (count - 1) * overlap) / count)
    starts = [i * (length - width) // (count - 1) for i in range(count)]
    cuts = [0, *((left + width + right) // 2 for left, right in pairwise(starts)), length]
    return [
        Window(start, start + width, *kept)
        for start, kept in zip(starts, pairwise(cuts), strict=True)
    ]
