"""The `crf_ner` component."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc, Span
from spacy.training import Example, validate_examples, validate_get_examples
from spacy.vocab import Vocab
from thinc.api import Model, Optimizer, set_dropout_rate, to_numpy

from ..errors import GarnerError
from .crf import Lattice, constrain, negative_log_likelihood
from .known_tags import UNKNOWN, KnownTags, gold_tags, preset_tags
from .tags import count_tags, decode_spans, legal_transitions
from .tensors import release_tensors, require_tensors

DEFAULT_MODEL = {
    "@architectures": "garner.BiLSTM.v1",
    "tok2vec": {
        "@architectures": "spacy.HashEmbedCNN.v2",
        "pretrained_vectors": None,
        "width": 96,
        "depth": 4,
        "embed_size": 2000,
        "window_size": 1,
        "maxout_pieces": 3,
        "subword_features": True,
    },
}


def install_score() -> None:
    """Not done on import, which would claim the name in every program that uses spaCy."""
    if not Span.has_extension("score"):
        Span.set_extension("score", default=None)


class Entity(NamedTuple):
    start: int
    end: int
    label: str
    score: float


class CrfRecognizer(TrainablePipe):
    """Finds entities with a CRF over any model that gives each token a score per tag."""

    def __init__(
        self,
        vocab: Vocab,
        model: Model,
        name: str = "crf_ner",
        *,
        min_score: float = 0.0,
        scorer: Callable | None = None,
    ) -> None:
        if not 0 <= min_score <= 1:
            raise GarnerError(f"min_score must be between 0 and 1, not {min_score}.")
        self.min_score = min_score
        self.vocab = vocab
        self.model = _with_transitions(model)
        self.name = name
        self.scorer = scorer
        self.cfg: dict[str, Any] = {"labels": []}
        install_score()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.cfg["labels"])

    @property
    def label_data(self) -> list[str]:
        return list(self.labels)

    def add_label(self, label: str) -> int:
        if not isinstance(label, str) or not label:
            raise GarnerError(f"A label must be a non-empty string, not {label!r}.")
        if label in self.labels:
            return 0
        if self.model.has_param("transitions"):
            raise GarnerError(f"Cannot add the label {label!r}: {self.name} is initialised.")
        self.cfg["labels"].append(label)
        self.vocab.strings.add(label)
        return 1

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: list[str] | None = None,
    ) -> None:
        validate_get_examples(get_examples, "CrfRecognizer.initialize")
        if labels is None:
            labels = sorted({ent.label_ for eg in get_examples() for ent in eg.reference.ents})
        for label in labels:
            self.add_label(label)
        if not self.labels:
            raise GarnerError(f"{self.name} has no labels: the training data has no entities.")
        docs = list(islice((eg.predicted for eg in get_examples() if len(eg.predicted)), 10))
        n_tags = count_tags(len(self.labels))
        self.model.initialize(X=docs, Y=[self.model.ops.alloc2f(len(doc), n_tags) for doc in docs])

    def predict(self, docs: Iterable[Doc]) -> list[list[Entity]]:
        """The new entities of each Doc, with their probabilities given the preset ones."""
        docs = list(docs)
        entities: list[list[Entity]] = [[] for _ in docs]
        if not any(len(doc) for doc in docs):
            return entities
        transitions = self._transitions()
        require_tensors(self.model, docs)
        labels, label_ids = self.labels, self._label_ids()
        known = [preset_tags(doc, label_ids) for doc in docs]
        scores = self._score_tokens(self.model.predict(docs), docs, known)[0]
        tokens, tags = (np.concatenate(column) for column in zip(*known, strict=True))
        lengths = [len(each.tokens) for each in known]
        lattice = Lattice(constrain(scores, tags), lengths, transitions)
        path = lattice.best_path()
        firsts, lasts, label_numbers = decode_spans(path)
        probabilities = lattice.segment_probabilities(path, firsts, lasts)
        owners = np.repeat(np.arange(len(docs)), lengths)
        columns = owners[firsts], tokens[firsts], tokens[lasts] + 1, label_numbers, probabilities
        new = (tags[firsts] == UNKNOWN) & (probabilities >= self.min_score)
        for owner, start, end, label, score in zip(
            *(column[new].tolist() for column in columns), strict=True
        ):
            entities[owner].append(Entity(start, end, labels[label], score))
        return entities

    def set_annotations(self, docs: Iterable[Doc], predictions: list[list[Entity]]) -> None:
        install_score()  # an unpickled component has not run __init__
        docs = list(docs)
        for doc, entities in zip(docs, predictions, strict=True):
            spans = [Span(doc, entity.start, entity.end, entity.label) for entity in entities]
            blocked = [doc[t.i : t.i + 1] for t in doc if t.ent_iob_ == "B" and not t.ent_type]
            doc.set_ents([*doc.ents, *spans], blocked=blocked, default="outside")
            for span, entity in zip(spans, entities, strict=True):
                span._.score = entity.score
        release_tensors(self.model, docs)

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """The loss is a sum over examples, so sub-batches add up to the whole batch."""
        examples = list(examples)
        validate_examples(examples, "CrfRecognizer.update")
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        if not any(len(eg.predicted) for eg in examples):
            return losses
        set_dropout_rate(self.model, drop)
        scores, backprop = self.model.begin_update([eg.predicted for eg in examples])
        loss, gradients = self.get_loss(examples, scores)
        backprop(gradients)
        if sgd:
            self.finish_update(sgd)
        losses[self.name] += loss
        return losses

    def get_loss(self, examples: Iterable[Example], scores: list) -> tuple[float, Any]:
        """The loss, and its gradients for the tag scores and for the transitions."""
        examples = list(examples)
        docs, label_ids = [eg.predicted for eg in examples], self._label_ids()
        known = [gold_tags(eg, label_ids) for eg in examples]
        token_scores, spread = self._score_tokens(scores, docs, known)
        loss, d_scores, d_transitions = negative_log_likelihood(
            token_scores,
            [len(each.tokens) for each in known],
            self._transitions(),
            np.concatenate([each.tags for each in known]),
        )
        return loss, (spread(d_scores), self.model.ops.xp.asarray(d_transitions))

    def _label_ids(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def _transitions(self) -> NDArray:
        if not self.model.has_param("transitions"):
            raise GarnerError(f"{self.name} is not initialised: call nlp.initialize() first.")
        learned = to_numpy(self.model.get_param("transitions"))
        return np.where(legal_transitions(len(self.labels)), learned, -np.inf)

    def _score_tokens(
        self, scores: list, docs: Sequence[Doc], known: Sequence[KnownTags]
    ) -> tuple[NDArray, Callable[[NDArray], list]]:
        """The scores of the CRF's tokens as one host array, and the way back for a gradient."""
        ops = self.model.ops
        edges = np.cumsum([0, *map(len, docs)]).tolist()
        rows = np.concatenate(
            [edge + each.tokens for edge, each in zip(edges, known, strict=False)]
        )
        flat = to_numpy(ops.xp.concatenate(scores))

        def spread(d_rows: NDArray) -> list:
            d_flat = np.zeros_like(flat)
            d_flat[rows] = d_rows
            return ops.xp.split(ops.asarray(d_flat), edges[1:-1])

        return flat[rows], spread


def _with_transitions(scorer: Model) -> Model:
    """Hold the CRF's weights beside the scorer's, so that thinc saves and optimises both."""
    refs: dict = {"tok2vec": scorer.get_ref("tok2vec")} if scorer.has_ref("tok2vec") else {}
    return Model(
        "crf", _forward, init=_init, layers=[scorer], params={"transitions": None}, refs=refs
    )


def _init(model: Model, X: list[Doc], Y: list) -> None:
    model.layers[0].initialize(X=X, Y=Y)
    size = Y[0].shape[1] + 1
    model.set_param("transitions", model.ops.alloc2f(size, size))


def _forward(model: Model, docs: list[Doc], is_train: bool) -> tuple[list, Callable]:
    scores, backprop_scores = model.layers[0](docs, is_train)

    def backprop(gradients: tuple[list, Any]) -> Any:
        d_scores, d_transitions = gradients
        model.inc_grad("transitions", d_transitions)
        return backprop_scores(d_scores)

    return scores, backprop


@Language.factory(
    "crf_ner",
    assigns=["doc.ents", "token.ent_iob", "token.ent_type", "span._.score"],
    default_config={
        "model": DEFAULT_MODEL,
        "min_score": 0.0,
        "scorer": {"@scorers": "spacy.ner_scorer.v1"},
    },
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_crf_ner(
    nlp: Language, name: str, model: Model, min_score: float, scorer: Callable | None
) -> CrfRecognizer:
    return CrfRecognizer(nlp.vocab, model, name, min_score=min_score, scorer=scorer)
