from collections.abc import Iterator
from pathlib import Path

from ..errors import GarnerError


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise GarnerError(f"{path} is not UTF-8 ({error.reason}). Save it as UTF-8.") from None
    except OSError as error:
        raise GarnerError(f"Cannot read {path}: {error.strerror}.") from None


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line, after its place in the form that error messages use."""
    # Not splitlines(), which also cuts at separators that may stand inside a text.
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        yield f"{path}, line {number}", line
