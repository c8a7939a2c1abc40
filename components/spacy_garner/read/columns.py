"""Column files: a token and its tag on each line, and an empty line after each text."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from ..errors import GarnerError
from .record import Mention, Record
from .text import numbered_lines

# The tag is the second column. A line that starts with its separator has a space for a token.
ROW = re.compile(
    r"(?:[ \t]|[ \t]*(?P<token>[^ \t]+))[ \t]+"
    r"(?:O|(?P<role>[BIMELSU])-(?P<label>[^ \t]+))(?:[ \t].*)?",
    re.IGNORECASE,
)


def read_columns(path: Path, *, separator: str) -> Iterator[Record]:
    """Reads BIO, BIOES, BMES and BILUO. `separator` goes between the tokens."""
    lines = (row for row in numbered_lines(path) if not row[1].startswith("-DOCSTART-"))
    for has_text, rows in groupby(lines, key=lambda row: bool(row[1].strip())):
        if has_text:
            yield _to_record(list(rows), separator)


def _to_record(rows: list[tuple[str, str]], separator: str) -> Record:
    tokens: list[str] = []
    mentions: list[Mention] = []
    start, open_label = 0, None
    for place, line in rows:
        row = ROW.fullmatch(line)
        if row is None:
            raise GarnerError(
                f"{place}: expected a token, a space or tab, and a tag such as O or B-LABEL, "
                f"but found {line[:80]!r}."
            )
        tokens.append(row["token"] or " ")
        end = start + len(tokens[-1])
        role, label = (row["role"] or "O").upper(), (row["label"] or "").upper()
        if role in "IMEL" and label == open_label:
            mentions[-1] = mentions[-1]._replace(end=end)
        elif role != "O":
            mentions.append(Mention(start, end, label))
        open_label = label if role in "BIM" else None
        start = end + len(separator)
    return Record(separator.join(tokens), mentions, rows[0][0])
