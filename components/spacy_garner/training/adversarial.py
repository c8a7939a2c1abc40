"""Adversarial training by the fast gradient method (Miyato et al., 2017).

    loss = L(x) + L(x + r),   r = epsilon * g / ||g||,   g = dL/dx for one example

x is the word embeddings (ENEX-FP), or the contextual embeddings of width d with
epsilon = gamma * sqrt(d) (ACE-ADP).
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from math import sqrt
from typing import Any

from spacy.language import Language
from spacy.training import Example

from ..errors import GarnerError
from .taps import PerExample, find_encoders, find_recogniser_inputs, tap_contextual, tap_embeddings


class Adversarial:
    """A `before_update` callback. spaCy does not show it the batch, so it makes `nlp.update`
    run each batch twice. Prediction and saving never go through `update`."""

    def __init__(self, *, target: str, epsilon: float, gamma: float) -> None:
        if epsilon < 0 or gamma < 0:
            raise GarnerError("The adversarial epsilon and gamma cannot be negative.")
        self.target = target
        self.epsilon = epsilon
        self.gamma = gamma

    def __call__(self, nlp: Language, info: dict[str, Any]) -> None:
        nlp.update = partial(self.update, nlp)  # type: ignore[method-assign]

    def perturbations(self, gradients: PerExample) -> PerExample:
        if not gradients:
            return []
        width = gradients[0].shape[-1]
        norm = self.epsilon if self.target == "embeddings" else self.gamma * sqrt(width)
        # The floor leaves an example without any gradient unperturbed.
        return [g * (norm / ((g * g).sum() ** 0.5 + 1e-20)) for g in gradients]

    def update(
        self,
        nlp: Language,
        examples: Iterable[Example],
        *,
        sgd: Any = None,
        losses: dict[str, float] | None = None,
        **options: Any,
    ) -> dict[str, float]:
        """`Language.update` with both passes. The second one's losses are reported as
        `<component>_adversarial`."""
        update = partial(type(nlp).update, nlp, list(examples), **options)
        trained = [name for name in nlp.pipe_names if name not in options.get("exclude", ())]
        tap: Callable
        if self.target == "embeddings":
            tap, layers = tap_embeddings, find_encoders(nlp, trained)
        else:
            tap, layers = tap_contextual, find_recogniser_inputs(nlp, trained)
        if not layers:
            raise GarnerError(
                f"Adversarial training found no {self.target} to perturb. The target 'embeddings' "
                "needs a transformer that is not frozen; 'contextual' needs crf_ner or ner."
            )
        losses = {} if losses is None else losses
        with ExitStack() as stack:
            gradients = [stack.enter_context(tap(layer, [])) for layer in layers]
            losses.update(update(sgd=False, losses=losses))  # type: ignore[arg-type]
        with ExitStack() as stack:
            for layer, gradient in zip(layers, gradients, strict=True):
                stack.enter_context(tap(layer, self.perturbations(gradient)))
            for name, loss in update(sgd=sgd).items():
                losses[f"{name}_adversarial"] = losses.get(f"{name}_adversarial", 0.0) + loss
        return losses
