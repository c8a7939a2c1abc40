"""spacy-transformers' component, fitted to Garner's encoder."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

import srsly
from safetensors.torch import load_file, save_file
from spacy.language import Language
from spacy.training import Example
from spacy.vocab import Vocab
from spacy_transformers import Transformer
from thinc.api import Model, Optimizer

from ..errors import GarnerError
from .encoder import load_encoder
from .shim import NetworkShim

SPEC_FILE, WEIGHTS_FILE = "encoder.json", "encoder.safetensors"


class GarnerTransformer(Transformer):
    def __init__(self, vocab: Vocab, model: Model, *, name: str, keep_tensors: bool) -> None:
        if "settings" not in model.attrs:
            raise GarnerError("garner_transformer needs garner.Encoder.v1 as its model.")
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

    def finish_update(self, sgd: Optimizer) -> None:
        """`nlp.update(sgd=...)` calls this before the listeners have run. Stepping then would
        apply the last batch's gradient, and change the weights in the middle of this one's."""
        listener = self.listeners[-1] if self.listeners else None
        if listener is None or (backprop := listener._backprop) is None:
            super().finish_update(sgd)
            return

        def backprop_then_step(gradients: Any) -> Any:
            result = backprop(gradients)
            self.model.finish_update(sgd)
            return result

        listener._backprop = backprop_then_step

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """The weights go straight to a file: thinc would hold four copies of them in memory."""
        folder, shim = Path(path), cast(NetworkShim, self.model.shims[0])
        folder.mkdir(exist_ok=True)
        if shim.is_ready:
            srsly.write_json(folder / SPEC_FILE, shim.network.to_spec())
            save_file(shim.network.state_dict(), folder / WEIGHTS_FILE)
            # safetensors makes its file readable by the owner alone.
            shutil.copymode(folder / SPEC_FILE, folder / WEIGHTS_FILE)
        else:
            srsly.write_json(folder / SPEC_FILE, {})
        super().to_disk(folder, exclude=[*exclude, "model"])

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "GarnerTransformer":
        folder, shim = Path(path), cast(NetworkShim, self.model.shims[0])
        if spec := srsly.read_json(folder / SPEC_FILE):
            shim.restore(spec, load_file(folder / WEIGHTS_FILE))
            self.model.set_dim("nO", shim.network.transformer.config.hidden_size)
        super().from_disk(folder, exclude=[*exclude, "model"])
        return self
