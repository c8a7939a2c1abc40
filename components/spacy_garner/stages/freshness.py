"""Skip a step whose inputs are unchanged.

weasel's own lock file has one entry per command, so it would forget one domain as soon as
another was built. These records lie beside each output instead.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import __version__


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _contents(path: Path) -> Any:
    if path.is_dir():
        return {child.name: _contents(child) for child in sorted(path.iterdir())}
    return sha256(path) if path.is_file() else None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def fingerprint(path: Path) -> str:
    """A checksum of a file, or of all that a folder holds."""
    return _digest(_contents(path))


class Step:
    """Inputs and outputs count by their contents; `settings` is any JSON value."""

    def __init__(self, *, inputs: Sequence[Path], settings: Any, outputs: Sequence[Path]) -> None:
        self._inputs = _digest([__version__, settings, [_contents(path) for path in inputs]])
        self._outputs = outputs
        self._record = outputs[0].with_name(f".{outputs[0].name}.made-from")

    def _state(self) -> str:
        return _digest([self._inputs, [_contents(path) for path in self._outputs]])

    def skip(self) -> bool:
        """Whether the outputs are still what these inputs gave. Says so if they are."""
        if self._record.is_file() and self._record.read_text("ascii") == self._state():
            print(f"Skipped: {self._outputs[0]} is up to date.")
            return True
        for path in self._outputs:
            path.parent.mkdir(parents=True, exist_ok=True)
        return False

    def finish(self) -> None:
        self._record.write_text(self._state(), "ascii")
