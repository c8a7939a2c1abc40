"""spacy-transformers' component, plus vocabulary preparation and the release of its tensors."""

from collections.abc import Callable, Iterable
from typing import Any

from spacy.language import Language
from spacy.training import Example
from spacy.vocab import Vocab
from spacy_transformers import Transformer
from thinc.api import Model

from .encoder import load_encoder


class GarnerTransformer(Transformer):
    def __init__(self, vocab: Vocab, model: Model, *, name: str, keep_tensors: bool) -> None:
        super().__init__(vocab, model, name=name)
        self.keep_tensors = keep_tensors

    def initialize(
        self, get_examples: Callable[[], Iterable[Example]], *, nlp: Language | None = None
    ) -> None:
        load_encoder(self.model, {token.text for eg in get_examples() for token in eg.predicted})
        super().initialize(get_examples, nlp=nlp)

    def add_listener(self, listener: Any, component_name: str) -> None:
        """spaCy adds listeners in pipeline order. Only the last may drop the tensors."""
        super().add_listener(listener, component_name)
        listeners: list[Any] = self.listeners
        for each in listeners:
            each.releases_tensors = each is listeners[-1] and not self.keep_tensors
