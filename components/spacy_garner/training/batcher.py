"""Batches of examples of about the same length, so that little is padding."""

import random
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from spacy.util import minibatch

Item = TypeVar("Item", bound=Sized)

# A streamed corpus has no end to wait for.
SORT_BUFFER = 100_000


def sorted_batches(examples: Iterable[Item], *, size: int) -> Iterator[list[Item]]:
    """Batches of at most `size` tokens with padding, in random order. A longer example is a
    batch by itself."""
    for buffer in minibatch(examples, SORT_BUFFER):
        batches: list[list[Item]] = []
        for example in sorted(buffer, key=len):
            if not batches or (len(batches[-1]) + 1) * len(example) > size:
                batches.append([])
            batches[-1].append(example)
        random.shuffle(batches)
        yield from batches
