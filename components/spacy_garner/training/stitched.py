"""The encoder's output in spacy-transformers' types, with each Doc as one unbroken sequence."""

from typing import Any, cast

import numpy as np
import torch
from spacy.tokens import Doc, Span
from spacy_transformers.data_classes import FullTransformerBatch, TransformerData, WordpieceBatch
from thinc.api import get_array_module, torch2xp, xp2torch
from thinc.types import Ragged
from transformers.utils.generic import ModelOutput

from ..runtime.windows import Window
from ..runtime.wordpieces import Pieces, Wordpiecer


class StitchedBatch(FullTransformerBatch):
    """`doc_data` holds the output; `spans` has the tokens of each row that the encoder read."""

    @classmethod
    def create(
        cls,
        docs: list[Doc],
        pieces: list[Pieces],
        plans: list[list[Window]],
        vectors: torch.Tensor,
        wordpiecer: Wordpiecer,
    ) -> "StitchedBatch":
        batch = cast(StitchedBatch, cls.empty(len(docs)))
        flat, start = torch2xp(vectors), 0
        for i, (doc, split, plan) in enumerate(zip(docs, pieces, plans, strict=True)):
            if plan:
                end = start + len(split.ids)
                batch.doc_data[i] = _doc_data(split, flat[start:end], wordpiecer)
                batch.spans[i] = _window_spans(doc, split, plan)
                start = end
        return batch

    def unsplit_by_doc(self, arrays: list[list[Any]]) -> Any:
        """Join the listeners' gradients into the gradient of the encoder's output."""
        gradients = [tensors[0][0] for tensors in arrays]
        return xp2torch(get_array_module(gradients[0]).concatenate(gradients))


def _doc_data(pieces: Pieces, vectors: Any, wordpiecer: Wordpiecer) -> TransformerData:
    ids: Any = pieces.ids[None]
    length = len(pieces.ids)
    return TransformerData(
        wordpieces=WordpieceBatch(
            strings=[[str(wordpiecer.tokenizer.id_to_token(i)) for i in pieces.ids.tolist()]],
            input_ids=ids,
            attention_mask=cast(Any, np.ones_like(ids, dtype="f")),
            lengths=[length],
            token_type_ids=None,
        ),
        model_output=ModelOutput(last_hidden_state=vectors[None]),
        align=Ragged(cast(Any, np.arange(length, dtype="i")), cast(Any, pieces.counts)),
    )


def _window_spans(doc: Doc, pieces: Pieces, plan: list[Window]) -> list[Span]:
    owners = np.repeat(np.arange(len(doc)), pieces.counts)
    return [doc[owners[window.start] : owners[window.end - 1] + 1] for window in plan]
