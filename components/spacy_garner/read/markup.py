"""One text a line, with entities written as [text](LABEL)."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import GarnerError
from .record import Mention, Record
from .text import numbered_lines

ENTITY = re.compile(r"\[([^\[\]]+)\]\((\w+)\)")


def read_markup(path: Path) -> Iterator[Record]:
    for place, line in numbered_lines(path):
        line = line.strip()
        text = ENTITY.sub(r"\1", line)
        if "[" in text or "]" in text:
            raise GarnerError(f"{place}: a square bracket is not part of [text](LABEL).")
        mentions, removed = [], 0
        for entity in ENTITY.finditer(line):
            start = entity.start() - removed
            mentions.append(Mention(start, start + len(entity[1]), entity[2]))
            removed += len(entity[0]) - len(entity[1])
        if text:
            yield Record(text, mentions, place)
