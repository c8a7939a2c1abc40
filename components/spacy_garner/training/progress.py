"""spaCy's table of scores, plus the device, the precision and the time remaining."""

import sys
from collections.abc import Callable
from datetime import timedelta
from time import monotonic
from typing import IO, Any

import torch
from spacy.language import Language
from spacy.training.loggers import console_logger_v3
from thinc.api import Model, get_torch_default_device

from ..gpu import gpu_is_present, gpu_obstacle
from .shim import NetworkShim, uses_bf16


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU {device.index} ({torch.cuda.get_device_name(device)})"
    return f"{device.type.upper()} ({torch.get_num_threads()} threads)"


def describe_setup(nlp: Language) -> str:
    device = get_torch_default_device()
    models = (getattr(pipe, "model", None) for _, pipe in nlp.pipeline)
    shims = [s for m in models if isinstance(m, Model) for node in m.walk() for s in node.shims]
    bf16 = any(isinstance(s, NetworkShim) and uses_bf16(s.precision, device) for s in shims)
    text = f"Training on {describe_device(device)} in {'bf16' if bf16 else 'fp32'}."
    if device.type == "cpu" and gpu_is_present():
        reason = gpu_obstacle() or "the GPU id is -1"
        text += f" A GPU is present but unused: {reason}."
    return text


def start_progress(
    nlp: Language, stdout: IO = sys.stdout, stderr: IO = sys.stderr, *, interval: float
) -> tuple[Callable[[dict[str, Any] | None], None], Callable[[], None]]:
    """Prints whole lines, every `interval` seconds, so that a log file reads like a terminal."""
    print(describe_setup(nlp), file=stdout, flush=True)
    log_scores, finalize = console_logger_v3()(nlp, stdout, stderr)
    total = nlp.config.interpolate()["training"]["max_steps"]
    step = -1
    started = reported = monotonic()

    def log_step(info: dict[str, Any] | None) -> None:
        nonlocal step, started, reported
        log_scores(info)
        step += 1
        now = monotonic()
        if step == 0:  # spaCy evaluates after the first step, which would skew the estimate
            started = reported = now
        elif step < total and now - reported >= interval:
            left = timedelta(seconds=round((now - started) / step * (total - step)))
            print(f"Step {step} of {total}, {left} remaining", file=stdout, flush=True)
            reported = now

    return log_step, finalize
