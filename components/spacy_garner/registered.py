"""The registered functions that need torch.

spaCy loads entry points at start-up, so each imports its implementation only when called.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from spacy.language import Language
from spacy.util import registry
from thinc.api import Model, Optimizer

Precision = Literal["auto", "bf16", "fp32"]


@Language.factory(
    "garner_transformer",
    assigns=["doc._.trf_data"],
    default_config={"keep_tensors": False, "model": {"@architectures": "garner.Encoder.v1"}},
)
def make_transformer(nlp: Language, name: str, model: Model, keep_tensors: bool) -> Any:
    from .training.transformer import GarnerTransformer

    return GarnerTransformer(nlp.vocab, model, name=name, keep_tensors=keep_tensors)


@registry.architectures("garner.Encoder.v1")
def build_encoder(
    name: str = "FacebookAI/xlm-roberta-base",
    window: int = 256,
    overlap: int = 64,
    fold_case: bool = True,
    train_embeddings: bool = True,
    precision: Precision = "auto",
) -> Model:
    from .training.encoder import EncoderSettings, create_encoder

    return create_encoder(
        EncoderSettings(name, window, overlap, fold_case, train_embeddings, precision)
    )


@registry.architectures("garner.EncoderTok2Vec.v1")
def build_encoder_tok2vec(encoder: Model, pooling: Model, grad_factor: float = 1.0) -> Model:
    from .training.encoder import encoder_as_tok2vec

    return encoder_as_tok2vec(encoder, pooling, grad_factor)


@registry.architectures("garner.BiLSTM.v1")
def build_bilstm(tok2vec: Model, hidden_width: int = 128, concatenate: bool = True) -> Model:
    from .training.head import create_head

    return create_head(tok2vec, hidden_width=hidden_width, concatenate=concatenate)


@registry.callbacks("garner.Adversarial.v1")
def create_adversarial(
    target: Literal["embeddings", "contextual"] = "embeddings",
    epsilon: float = 1.0,
    gamma: float = 0.1,
) -> Callable[[Language, dict[str, Any]], None]:
    from .training.adversarial import Adversarial

    return Adversarial(target=target, epsilon=epsilon, gamma=gamma)


@registry.optimizers("garner.AdamW.v1")
def create_optimizer(
    steps: int | Literal["${training.max_steps}"],
    encoder_rate: float = 6e-5,
    head_rate: float = 2e-3,
    crf_rate: float = 1e-2,
    warmup: float = 0.1,
    weight_decay: float = 0.01,
    grad_clip: float = 1.0,
) -> Optimizer:
    from .training.optimizer import LayeredAdamW

    return LayeredAdamW(
        rates={"encoder": encoder_rate, "head": head_rate, "crf": crf_rate},
        # nlp.create_optimizer() leaves variables unresolved; its caller runs a loop of its own.
        steps=steps if isinstance(steps, int) else None,
        warmup=warmup,
        weight_decay=weight_decay,
        grad_clip=grad_clip,
    )


@registry.batchers("garner.SortedBatches.v1")
def create_batcher(size: int = 600) -> Callable:
    from .training.batcher import sorted_batches

    return partial(sorted_batches, size=size)


@registry.loggers("garner.Progress.v1")
def create_logger(interval: float = 30.0) -> Callable:
    from .training.progress import start_progress

    return partial(start_progress, interval=interval)
