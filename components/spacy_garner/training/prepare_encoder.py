"""Fit a pretrained encoder's vocabulary to a corpus. The Doc's text is never changed."""

from collections.abc import Iterable

import torch
from tokenizers import AddedToken, normalizers

from ..runtime.wordpieces import Wordpiecer
from .pretrained import PretrainedEncoder


def fold_characters(wordpiecer: Wordpiecer, *, fold_case: bool) -> None:
    """Make the encoder read full-width and half-width forms, and optionally both cases, alike."""
    steps: list = [normalizers.NFKC()]
    if fold_case:
        steps.append(normalizers.Lowercase())
    if wordpiecer.tokenizer.normalizer is not None:
        steps.append(wordpiecer.tokenizer.normalizer)
    wordpiecer.tokenizer.normalizer = normalizers.Sequence(steps)


def unknown_characters(wordpiecer: Wordpiecer, words: Iterable[str]) -> list[str]:
    """The folded characters that make any of the words read as unknown."""

    def is_unknown(word: str) -> bool:
        return any(wordpiecer.unknown_id in chunk.ids for chunk in wordpiecer.encode_word(word))

    fold = wordpiecer.tokenizer.normalizer.normalize_str
    folded = [fold(word) for word in words if is_unknown(word)]
    unknown = {character for word in folded for character in word if is_unknown(character)}
    # WordPiece may know a character at the start of a word but not inside one.
    inner = {character for word in folded for part in word.split() for character in part[1:]}
    return sorted(unknown | {character for character in inner if is_unknown("a" + character)})


def add_unknown_characters(encoder: PretrainedEncoder, words: Iterable[str]) -> list[str]:
    """Give each unknown character of the words a piece and an embedding of its own."""
    tokenizer = encoder.wordpiecer.tokenizer
    characters = unknown_characters(encoder.wordpiecer, words)
    old_size = tokenizer.get_vocab_size()
    tokenizer.add_tokens([AddedToken(character, normalized=True) for character in characters])
    new_size = tokenizer.get_vocab_size()
    if new_size > encoder.transformer.get_input_embeddings().num_embeddings:
        encoder.transformer.resize_token_embeddings(new_size, mean_resizing=False)
    with torch.no_grad():
        table = encoder.transformer.get_input_embeddings().weight
        # Pretraining taught the encoder to read [UNK] as "some rare character", so start
        # there; the noise tells the new characters apart.
        start = table[encoder.wordpiecer.unknown_id]
        added = table[old_size:new_size]
        added.copy_(start + torch.randn_like(added) * start.std() / 2)
    return characters
