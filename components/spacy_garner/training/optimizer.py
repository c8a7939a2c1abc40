"""Fused AdamW with one learning rate each for the encoder, the head and the CRF."""

from typing import Any

import torch
from thinc.api import Optimizer

from ..errors import GarnerError


def warmup_then_decay(steps: int, warmup: float) -> list[float]:
    """Factors that rise linearly to 1 and fall linearly towards 0. spaCy runs `steps + 1`."""
    rising = max(1, round(steps * warmup))
    return [min((i + 1) / rising, (steps + 1 - i) / (steps + 2 - rising)) for i in range(steps + 1)]


class LayeredAdamW(Optimizer):
    """Garner's torch modules are stepped whole by torch; other weights by thinc's Adam.

    Without `steps`, the rates are constant.
    """

    def __init__(
        self,
        *,
        rates: dict[str, float],
        steps: int | None,
        warmup: float,
        weight_decay: float,
        grad_clip: float,
    ) -> None:
        if (steps is not None and steps < 1) or not 0 <= warmup <= 1 or rates["head"] <= 0:
            raise GarnerError(
                "garner.AdamW.v1 needs steps >= 1 (usually training.max_steps), "
                "a warmup between 0 and 1, and a head_rate above 0."
            )
        factors = warmup_then_decay(steps, warmup) if steps else [1.0]
        super().__init__(
            [rates["head"] * factor for factor in factors],
            L2=weight_decay,
            grad_clip=grad_clip,
            use_averages=False,
        )
        self._scales = {part: rate / rates["head"] for part, rate in rates.items()}
        self._fused: dict[torch.nn.Module, torch.optim.AdamW] = {}

    def __call__(
        self, key: tuple[int, str], weights: Any, gradient: Any, *, lr_scale: float = 1.0
    ) -> Any:
        name = key[1]
        # Only torch parameters have dotted names: here, those of a stock transformer.
        part = "crf" if name == "transitions" else "encoder" if "." in name else "head"
        return super().__call__(key, weights, gradient, lr_scale=lr_scale * self._scales[part])

    def step_module(self, module: torch.nn.Module, part: str) -> None:
        parameters = [p for p in module.parameters() if p.requires_grad]
        if all(p.grad is None for p in parameters):
            return
        if module not in self._fused:
            groups = [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.L2},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ]
            self._fused[module] = torch.optim.AdamW(groups, fused=True)
        optimizer = self._fused[module]
        for group in optimizer.param_groups:
            group["lr"] = self.learn_rate * self._scales[part]
        if self.grad_clip:
            gradients = [p.grad.flatten() for p in parameters if p.grad is not None]
            norm = torch.stack([g.dot(g) for g in gradients]).sum().sqrt()
            # The fused kernel divides by this as it goes, which saves a pass over the gradients.
            optimizer.grad_scale = (norm / self.grad_clip).clamp(min=1.0)  # type: ignore[attr-defined]
        optimizer.step()
        optimizer.zero_grad()
