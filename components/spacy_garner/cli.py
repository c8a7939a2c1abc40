"""The `garner` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import parse_config_overrides
from typer import Argument, Option

from .domain import SPLITS, Domain
from .errors import GarnerError
from .stages.configure import write_config
from .stages.corpus import build_corpus
from .stages.evaluate import evaluate as evaluate_pipeline
from .stages.fetch import GITHUB
from .stages.fetch import fetch as fetch_files
from .stages.render import example_texts
from .stages.render import render as render_examples
from .stages.train import train as train_pipeline

TRAIN_EXTRA = {"build", "safetensors", "spacy_transformers", "torch", "transformers"}

app = typer.Typer(
    help="Domain named-entity recognition for spaCy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DOMAIN_HELP = "A domain's config file."
DomainFile = Annotated[Path, Argument(help=DOMAIN_HELP)]
DomainOption = Annotated[Path, Option(help=DOMAIN_HELP)]
Pipeline = Annotated[str, Argument(help="A pipeline folder or an installed package.")]
Assets = Annotated[Path, Option(help="The folder for downloads.")]
Corpus = Annotated[Path, Option(help="The folder that `garner corpus` wrote.")]
GpuId = Annotated[str, Option(help="auto, -1 for the CPU, or a GPU's number.")]
OwnFile = Annotated[str, Option(help="A file to use instead of the domain's.")]


@app.command()
def fetch(
    domain: DomainFile,
    assets: Assets = Path("assets"),
    mirror: Annotated[str, Option(help="A URL or folder that holds the files.")] = GITHUB,
) -> None:
    """Download a domain's files and verify their checksums."""
    fetch_files(Domain(domain), assets, mirror)


@app.command()
def corpus(
    domain: DomainFile,
    output: Annotated[Path, Option(help="The folder for the .spacy files.")],
    assets: Assets = Path("assets"),
    train: OwnFile = "",
    dev: OwnFile = "",
    test: OwnFile = "",
) -> None:
    """Convert a domain's files to train, dev and test sets."""
    files = zip(SPLITS, (train, dev, test), strict=True)
    given = {split: Path(file).expanduser() for split, file in files if file}
    build_corpus(Domain(domain), assets, output, given)


@app.command()
def config(
    domain: DomainOption,
    corpus: Corpus,
    output: Annotated[Path, Option(help="The config file to write.")],
    encoder: Annotated[str, Option(help="A Hugging Face name or folder.")] = "",
    epochs: Annotated[int, Option(min=0, help="0 keeps the domain's number.")] = 0,
) -> None:
    """Write the full spaCy config for a domain."""
    write_config(Domain(domain), corpus, output, encoder=encoder, epochs=epochs)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def train(
    context: typer.Context,
    config: Annotated[Path, Argument(exists=True, dir_okay=False, help="A spaCy config.")],
    output: Annotated[Path, Option(help="The folder for model-best and model-last.")],
    gpu_id: GpuId = "auto",
) -> None:
    """Train like `spacy train` (--section.key overrides too), keeping earlier results."""
    train_pipeline(config, output, gpu_id=gpu_id, overrides=parse_config_overrides(context.args))


@app.command()
def evaluate(
    model: Pipeline,
    data: Annotated[Path, Argument(exists=True, dir_okay=False, help="A .spacy file.")],
    output: Annotated[Path, Option(help="The JSON file to write.")],
    gpu_id: GpuId = "auto",
) -> None:
    """Score a pipeline's entities."""
    print(evaluate_pipeline(model, data, output, gpu_id=gpu_id).summary())


@app.command()
def package(
    model: Annotated[Path, Argument(help="A pipeline folder.")],
    domain: DomainOption,
    corpus: Corpus,
    scores: Annotated[Path, Option(help="The file that `garner evaluate` wrote.")],
    output: Annotated[Path, Option(help="The folder for the wheel.")] = Path("dist"),
) -> None:
    """Build a wheel with a model card."""
    from .stages.package import package as build_wheel  # needs the train extra

    build_wheel(Domain(domain), model, output, train=corpus / "train.spacy", scores=scores)


@app.command()
def render(
    model: Pipeline,
    domain: DomainOption,
    output: Annotated[Path, Option(help="The HTML file to write.")],
    corpus: Annotated[Path | None, Option(help="Its dev texts stand in for examples.")] = None,
) -> None:
    """Write a displaCy page of the domain's example texts."""
    render_examples(model, example_texts(Domain(domain), corpus), output)


def main() -> None:
    try:
        app()
    except GarnerError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in TRAIN_EXTRA:
            raise
        sys.exit(f'Error: this needs {error.name}. Install the train extra: pip install ".[train]"')
