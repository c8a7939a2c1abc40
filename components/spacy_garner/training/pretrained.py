"""A Hugging Face encoder together with its vocabulary."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.initialization import no_init_weights

from ..errors import GarnerError
from ..runtime.windows import Window
from ..runtime.wordpieces import Wordpiecer
from .cpu import CheapDropout
from .shim import Network

# A training batch with more pieces has its activations recomputed rather than held, which
# takes a third longer but lets a very long text fit in memory.
CPU_PIECES_WITH_ACTIVATIONS = 4096
GPU_PIECES_WITH_ACTIVATIONS = 16384


class PretrainedEncoder(Network):
    part = "encoder"

    def __init__(self, transformer: Any, wordpiecer: Wordpiecer) -> None:
        super().__init__()
        self.transformer = transformer
        self.wordpiecer = wordpiecer
        if getattr(transformer, "pooler", None) is not None:
            self.transformer.pooler = None
        self._default_attention = transformer.config._attn_implementation

    @classmethod
    def from_name(cls, name: str) -> "PretrainedEncoder":
        """Load a model from the Hugging Face hub or from a folder."""
        try:
            tokenizer: Any = AutoTokenizer.from_pretrained(name)
            transformer = AutoModel.from_pretrained(name, dtype=torch.float32)
        except OSError as error:
            raise GarnerError(f"Cannot load the encoder {name!r}: {error}") from error
        if not tokenizer.is_fast or tokenizer.unk_token_id is None:
            raise GarnerError(f"{name!r} needs a `tokenizers` tokenizer with an unknown token.")
        wordpiecer = Wordpiecer(
            tokenizer=tokenizer.backend_tokenizer.to_str(),
            unknown_id=tokenizer.unk_token_id,
            padding_id=tokenizer.pad_token_id or 0,
        )
        return cls(transformer, wordpiecer)

    def to_spec(self) -> dict[str, Any]:
        config = json.loads(self.transformer.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)  # may be a path on this machine
        return {"config": config, "wordpiecer": self.wordpiecer.to_dict()}

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> "PretrainedEncoder":
        with no_init_weights():
            transformer = AutoModel.from_config(AutoConfig.for_model(**spec["config"]))
        return cls(transformer, Wordpiecer(**spec["wordpiecer"]))

    def train(self, mode: bool = True) -> "PretrainedEncoder":
        # With dropout, torch's fused attention falls back to slow fp32 code on a CPU.
        eager = mode and self.transformer.device.type == "cpu"
        self.transformer.set_attn_implementation("eager" if eager else self._default_attention)
        return super().train(mode)

    @property
    def longest_window(self) -> int:
        # Two places hold the special tokens; RoBERTa's family reserves two more.
        return int(getattr(self.transformer.config, "max_position_embeddings", 512)) - 4

    def forward(self, windows: Sequence[tuple[NDArray, Window]], width: int) -> torch.Tensor:
        """The kept vectors of the windows, one after another. Each window comes with the ids of
        its whole text, and is padded to `width` pieces."""
        prefix, suffix = self.wordpiecer.prefix, self.wordpiecer.suffix
        shape = len(windows), len(prefix) + width + len(suffix)
        inputs = np.full(shape, self.wordpiecer.padding_id)
        attended = np.zeros(shape, dtype=np.int64)
        kept = np.zeros(shape, dtype=bool)
        for row, (ids, window) in enumerate(windows):
            framed = [*prefix, *ids[window.start : window.end].tolist(), *suffix]
            inputs[row, : len(framed)] = framed
            attended[row, : len(framed)] = 1
            shift = len(prefix) - window.start
            kept[row, window.keep_start + shift : window.keep_end + shift] = True
        input_ids, mask, rows = (
            torch.as_tensor(array, device=self.transformer.device)
            for array in (inputs, attended, np.flatnonzero(kept))
        )
        embedded = self.transformer.get_input_embeddings()(input_ids)
        limit = GPU_PIECES_WITH_ACTIVATIONS if embedded.is_cuda else CPU_PIECES_WITH_ACTIVATIONS
        if self.training and inputs.size > limit:
            per_call = max(1, limit // 4 // shape[1])
            parts = zip(embedded.split(per_call), mask.split(per_call), strict=True)
            hidden = torch.cat(
                [checkpoint(self._replayable, *part, use_reentrant=False) for part in parts]
            )
        else:
            hidden = self._encode(embedded, mask)
        return hidden.flatten(0, 1).index_select(0, rows).float()

    def _encode(self, embedded: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.transformer(inputs_embeds=embedded, attention_mask=mask).last_hidden_state

    def _replayable(self, embedded: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Runs again in the backward pass, and must then drop the same units."""
        self.train()
        with CheapDropout():
            return self._encode(embedded, mask)
