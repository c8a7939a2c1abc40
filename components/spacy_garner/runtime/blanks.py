"""Blank tokens (white space, control and zero-width characters) are invisible to the model.

Corpora hardly contain them, so a model that read them would guess. Skipping them also
means that no entity starts or ends on one.
"""

import numpy as np
import regex
from numpy.typing import NDArray
from spacy.tokens import Doc

is_blank = regex.compile(r"[\s\p{Cc}\p{Default_Ignorable_Code_Point}]*").fullmatch


def visible_tokens(doc: Doc) -> NDArray[np.bool_]:
    return np.array([not is_blank(token.text) for token in doc], dtype=bool)
