"""JSON Lines: {"text": ..., "spans": [{"start": ..., "end": ..., "label": ...}]}."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from ..errors import GarnerError
from .record import Mention, Record
from .text import numbered_lines


class JsonSpan(BaseModel):
    start: int
    end: int
    label: str = Field(pattern=r"\S")


class JsonLine(BaseModel):
    text: str
    # Required, or a file with another name for it would be read as having no entities.
    spans: list[JsonSpan]


def read_jsonl(path: Path) -> Iterator[Record]:
    for place, line in numbered_lines(path):
        if not line.strip():
            continue
        try:
            row = JsonLine.model_validate_json(line)
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"])) or "the line"
            raise GarnerError(f"{place}: {field}: {problem['msg']}.") from None
        yield Record(row.text, [Mention(s.start, s.end, s.label.strip()) for s in row.spans], place)
