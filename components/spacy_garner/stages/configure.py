"""Write a domain's full spaCy config, with a schedule that fits its corpus."""

from math import ceil
from pathlib import Path

import spacy
from spacy.training import Corpus
from spacy.util import load_model_from_config, registry

from ..domain import Domain
from ..errors import GarnerError


def write_config(
    domain: Domain, corpus: Path, output: Path, *, encoder: str = "", epochs: int = 0
) -> None:
    """The config works with `garner train` and with plain `spacy train`."""
    recipe = domain.recipe.copy()
    for split in ("train", "dev"):
        path = corpus / f"{split}.spacy"
        if not path.is_file():
            raise GarnerError(f"There is no file {path}. Convert the corpus first.")
        recipe["paths"][split] = path.as_posix()
    if encoder:
        recipe["components"]["transformer"]["model"]["name"] = encoder
    config = load_model_from_config(recipe, auto_fill=True).config
    batcher = registry.resolve({"batcher": config.interpolate()["training"]["batcher"]})["batcher"]
    nlp = spacy.blank(domain.lang, config={"nlp": {"tokenizer": config["nlp"]["tokenizer"]}})
    per_epoch = sum(1 for _ in batcher(Corpus(config["paths"]["train"])(nlp)))
    own = recipe["training"]
    steps = epochs * per_epoch or own.get("max_steps") or domain.settings.epochs * per_epoch
    frequency = own.get("eval_frequency") or min(steps, per_epoch)
    # spaCy considers the last step only if it evaluates there.
    config["training"].update(
        max_steps=ceil(steps / frequency) * frequency, eval_frequency=frequency
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    config.to_disk(output)
    print(f"Wrote {output}: {config['training']['max_steps']} steps, {per_epoch} to an epoch.")
