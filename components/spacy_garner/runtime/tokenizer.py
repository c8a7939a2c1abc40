"""A linear-time tokenizer that cuts wherever an entity could start or end."""

from collections.abc import Callable

import regex
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import DummyTokenizer, registry
from spacy.vocab import Vocab

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}--[{_UNSPACED}]]"
_WORD = rf"{_LETTER}[{_LETTER}\p{{M}}\u00ad]*|\d+|"
# One space after a token belongs to it, as in spaCy; other white space is a token.
_TOKEN = r"(?V1)({}\S\p{{M}}*)( ?)|(\s+)"


class Tokenizer(DummyTokenizer):
    """Every visible character is a token. With `words`, a run of letters or of digits is one
    token instead, in scripts that are written with spaces."""

    def __init__(self, vocab: Vocab, *, words: bool) -> None:
        self.vocab = vocab
        self._pattern = regex.compile(_TOKEN.format(_WORD if words else ""))

    def __call__(self, text: str) -> Doc:
        matches = self._pattern.findall(text)
        return Doc(
            self.vocab,
            words=[visible or blank for visible, _, blank in matches],
            spaces=[bool(space) for _, space, _ in matches],
        )


@registry.tokenizers("garner.Tokenizer.v1")
def create_tokenizer(words: bool = True) -> Callable[[Language], Tokenizer]:
    return lambda nlp: Tokenizer(nlp.vocab, words=words)
