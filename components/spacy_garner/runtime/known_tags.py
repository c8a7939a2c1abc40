"""Turn what is known about a text, from annotation or from earlier components, into tags."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from spacy.training import Example

from ..errors import GarnerError
from .blanks import visible_tokens
from .tags import OUTSIDE, encode_span

UNKNOWN = -1
# spaCy's ENT_IOB values for a token in an entity or a blocked span.
IOB_TAKEN = (1, 3)


class KnownTags(NamedTuple):
    tokens: NDArray[np.intp]
    """The positions in the Doc that the CRF runs over."""
    tags: NDArray[np.intp]
    """One tag for each of them, or UNKNOWN."""


def gold_tags(example: Example, label_ids: Mapping[str, int]) -> KnownTags:
    """Tokens without annotation, or in an entity that the tokenizer cuts, stay UNKNOWN."""
    entities, biluo = example.get_aligned_ents_and_ner()
    visible = visible_tokens(example.predicted)
    tags = np.array([OUTSIDE if tag == "O" else UNKNOWN for tag in biluo], dtype=np.intp)
    for entity in entities:
        if entity.label_ not in label_ids:
            raise GarnerError(
                f"The training data has the label {entity.label_!r}, but the component was "
                f"initialised with {', '.join(label_ids)}."
            )
        tokens = entity.start + np.flatnonzero(visible[entity.start : entity.end])
        if len(tokens):
            tags[tokens] = encode_span(label_ids[entity.label_], len(tokens))
    return KnownTags(np.flatnonzero(visible), tags[visible])


def preset_tags(doc: Doc, label_ids: Mapping[str, int]) -> KnownTags:
    """Earlier entities and blocked tokens are fixed. An earlier O is not: rule-based
    components write it on everything that they do not match."""
    taken = np.isin(doc.to_array("ENT_IOB"), IOB_TAKEN)
    tags = np.where(taken, OUTSIDE, UNKNOWN)
    for entity in doc.ents:
        if entity.label_ in label_ids:
            tags[entity.start : entity.end] = encode_span(label_ids[entity.label_], len(entity))
    kept = visible_tokens(doc) | taken
    return KnownTags(np.flatnonzero(kept), tags[kept])
