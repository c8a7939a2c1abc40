"""Training speed beside stock spaCy `transformer` + `ner`, on the same encoder and batches.

    python benchmarks/training.py training/zh_address/config.cfg

Each system runs in a process of its own, in spaCy's training loop. They take turns for
several rounds, so that a change in the machine's speed meets all of them.
"""

import multiprocessing
import random
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated

import torch
import typer
from spacy.cli.init_config import init_config
from spacy.training import Corpus
from spacy.training.initialize import init_nlp
from spacy.training.loop import train_while_improving
from spacy.util import load_config, registry
from spacy_garner.gpu import select_gpu
from spacy_garner.training.progress import describe_setup
from thinc.api import Config
from transformers import AutoConfig, AutoModel, AutoTokenizer

STOCK, PLAIN, ADVERSARIAL = "spaCy transformer + ner", "Garner", "Garner, adversarial"


def stock_config(ours: Config, *, on_gpu: bool) -> Config:
    """What `spacy init config --gpu` recommends, with our encoder, tokenizer and corpus."""
    config = init_config(lang=ours["nlp"]["lang"], pipeline=["ner"], optimize="accuracy", gpu=True)
    config["paths"] = ours["paths"]
    config["nlp"]["tokenizer"] = ours["nlp"]["tokenizer"]
    config["components"]["transformer"]["model"].update(
        name=ours["components"]["transformer"]["model"]["name"], mixed_precision=on_gpu
    )
    return config


@cache
def start(
    system: str, config_text: str, gpu: int
) -> tuple[str, Callable[[int], tuple[int, float]]]:
    """Set a system up in this process. Returns its device, and a function that times steps."""
    select_gpu(str(gpu))
    ours = Config().from_str(config_text, interpolate=False)
    nlp = init_nlp(stock_config(ours, on_gpu=gpu >= 0) if system == STOCK else ours, use_gpu=gpu)
    training = nlp.config.interpolate()["training"]
    parts = registry.resolve(
        {
            "optimizer": training["optimizer"],
            "batcher": ours["training"]["batcher"],
            "callback": ours["training"]["before_update"],
        }
    )
    random.seed(0)
    batches = list(parts["batcher"](Corpus(ours["paths"]["train"])(nlp)))
    steps = train_while_improving(
        nlp,
        parts["optimizer"],
        ((0, batch) for batch in cycle(batches)),
        lambda: (0.0, {}),
        dropout=training["dropout"],
        eval_frequency=1,
        accumulate_gradient=1,
        patience=0,
        max_steps=0,
        exclude=[],
        annotating_components=[],
        before_update=parts["callback"] if system == ADVERSARIAL else None,
    )

    def time_steps(count: int) -> tuple[int, float]:
        started = perf_counter()
        done = [batch for batch, _, _ in islice(steps, count)]
        if gpu >= 0:
            torch.cuda.synchronize()
        seconds = perf_counter() - started
        return sum(len(example.text) for batch in done for example in batch), seconds

    return describe_setup(nlp), time_steps


def measure(system: str, config_text: str, gpu: int, steps: int) -> tuple[str, int, float, float]:
    """The device, the characters, the seconds and the process's peak memory in GB."""
    setup, time_steps = start(system, config_text, gpu)
    characters, seconds = time_steps(steps)
    return setup, characters, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9


def save_random_encoder(name: str, folder: str) -> None:
    """The same shape and vocabulary, from the encoder's config and tokenizer files alone."""
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    AutoModel.from_config(AutoConfig.from_pretrained(name)).save_pretrained(folder)


def main(
    config: Annotated[Path, typer.Argument(exists=True, help="A config from `garner config`.")],
    rounds: Annotated[int, typer.Option(min=1)] = 4,
    steps: Annotated[int, typer.Option(min=1, help="Steps per system and round.")] = 10,
    gpu_id: str = "auto",
    random_weights: Annotated[bool, typer.Option(help="Need no pretrained weights.")] = False,
) -> None:
    gpu, ours = select_gpu(gpu_id), load_config(config)
    with ExitStack() as stack:
        if random_weights:
            encoder = ours["components"]["transformer"]["model"]
            folder = stack.enter_context(TemporaryDirectory())
            save_random_encoder(encoder["name"], folder)
            encoder["name"] = folder
        spawn = multiprocessing.get_context("spawn")
        pools = {
            system: stack.enter_context(ProcessPoolExecutor(1, spawn))
            for system in (STOCK, PLAIN, ADVERSARIAL)
        }
        results: dict[str, list] = {system: [] for system in pools}
        for _ in range(1 + rounds):
            for system, pool in pools.items():
                results[system].append(
                    pool.submit(measure, system, ours.to_str(), gpu, steps).result()
                )
    print(f"\n{results[PLAIN][0][0]} {rounds} rounds of {steps} steps, after one to warm up.\n")
    print("| System | Characters/s | Ratio to stock | Range over rounds | Peak memory, GB |")
    print("|---|---|---|---|---|")
    _, _, stock_seconds, _ = zip(*results[STOCK][1:], strict=True)
    for system, rows in results.items():
        _, characters, seconds, memory = zip(*rows[1:], strict=True)
        ratios = [stock / own for stock, own in zip(stock_seconds, seconds, strict=True)]
        print(
            f"| {system} | {sum(characters) / sum(seconds):.0f} "
            f"| {sum(stock_seconds) / sum(seconds):.2f} "
            f"| {min(ratios):.2f} to {max(ratios):.2f} | {memory[-1]:.1f} |"
        )


if __name__ == "__main__":
    typer.run(main)
