"""Two changes that make training on a CPU faster without changing what is learned."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from math import ceil
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@cache
def keep_freed_memory() -> None:
    """By default glibc hands each step's tensors back to the system, and the next step pays
    a page fault for every 4 kB of them."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 1 << 30)


def dropout(
    values: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    """Dropout that cuts four decisions from each random number, where torch draws one each."""
    if not training or not 0 < p < 1 or not values.is_cpu:
        return torch.dropout(values, p, training)
    count = values.numel()
    words = torch.empty(ceil(count / 4), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[:count].view(values.shape)
    # Straight into floats: converting from bool takes four times as long.
    kept = torch.ge(draws, round(p * 2**16) - 2**15, out=values.new_empty(values.shape))
    return values * kept.div_(1 - p)


class CheapDropout(TorchFunctionMode):
    """Routes every dropout of any model, attention included, to `dropout`."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is torch.nn.functional.dropout:
            func = dropout
        return func(*args, **(kwargs or {}))
