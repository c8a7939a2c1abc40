"""Split spaCy tokens into the encoder's wordpieces."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from tokenizers import Encoding, Tokenizer

from .blanks import is_blank

# WordPiece reads a word of over 100 characters as unknown, and folding can lengthen a word.
LONGEST_CHUNK = 48


class Pieces(NamedTuple):
    ids: NDArray[np.int64]
    counts: NDArray[np.int32]
    """How many of the ids belong to each token of the Doc."""


class Wordpiecer:
    """Each token is split by itself, so no piece straddles two tokens and a name has the
    same pieces after a space, a `#` or an apostrophe.

    tokenizer: the JSON of a Hugging Face tokenizer.
    """

    def __init__(self, *, tokenizer: str, unknown_id: int, padding_id: int) -> None:
        self.tokenizer = Tokenizer.from_str(tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True  # "[SEP]" in a text is only text
        self.unknown_id = unknown_id
        self.padding_id = padding_id
        framed = self.tokenizer.encode("a")
        content = [i for i, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        self.prefix: list[int] = framed.ids[: content[0]]
        self.suffix: list[int] = framed.ids[content[-1] + 1 :]

    def to_dict(self) -> dict[str, Any]:
        return {
            "tokenizer": self.tokenizer.to_str(),
            "unknown_id": self.unknown_id,
            "padding_id": self.padding_id,
        }

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        Wordpiecer.__init__(self, **state)

    def encode_word(self, word: str) -> list[Encoding]:
        # Byte-level vocabularies mark the start of a word by the space before it.
        return [
            self.tokenizer.encode(" " + word[i : i + LONGEST_CHUNK], add_special_tokens=False)
            for i in range(0, len(word), LONGEST_CHUNK)
        ]

    def word_ids(self, word: str) -> list[int]:
        if is_blank(word):
            return []
        return [i for chunk in self.encode_word(word) for i in chunk.ids] or [self.unknown_id]

    def split(self, docs: Sequence[Doc]) -> list[Pieces]:
        texts = [[token.text for token in doc] for doc in docs]
        ids = {word: self.word_ids(word) for word in set(chain.from_iterable(texts))}
        split = []
        for words in texts:
            by_token = [ids[word] for word in words]
            if words and not any(by_token):
                by_token[0] = [self.unknown_id]  # listeners need one piece to learn the width
            split.append(
                Pieces(
                    np.fromiter(chain.from_iterable(by_token), dtype=np.int64),
                    np.fromiter(map(len, by_token), dtype=np.int32),
                )
            )
        return split
