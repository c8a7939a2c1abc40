"""A domain's config file: a [domain] section, and whatever it changes in the base recipe."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from spacy.util import CONFIG_SECTION_ORDER
from thinc.api import Config, ConfigValidationError

from .errors import GarnerError
from .read import Format
from .read.text import read_text

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DataFile(Section):
    split: Split
    path: str | None = None
    """Relative to the config file."""
    download: str | None = None
    """Relative to the mirror."""
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None

    @model_validator(mode="after")
    def check_source(self) -> Self:
        if bool(self.path) == bool(self.download) or bool(self.download) != bool(self.sha256):
            raise ValueError("give either a path, or a download with its sha256")
        if self.download and (
            Path(self.download).is_absolute() or ".." in Path(self.download).parts
        ):
            raise ValueError("a download must be a path below the mirror")
        return self


class Data(Section):
    title: str
    credit: str
    terms: str
    caveat: str = ""
    """Printed beside every score of a model that was trained on this data."""
    format: Format = "columns"
    rename: dict[str, str] = {}
    mask_codes: bool = False
    """Texts that differ only in digits and Latin letters count as the same text."""


class Settings(Section):
    description: str
    epochs: Annotated[int, Field(gt=0)]
    examples: list[str] = []
    labels: dict[str, str] = {}
    data: Data
    files: dict[str, DataFile] = {}


class Domain:
    def __init__(self, path: Path) -> None:
        self.path = path
        base = (files("spacy_garner") / "recipes" / "base.cfg").read_text("utf-8")
        try:
            own = Config().from_str(read_text(path), interpolate=False)
            self.settings = Settings.model_validate(own.pop("domain", {}))
        except (ConfigValidationError, ValidationError) as error:
            raise GarnerError(f"{path} is not a valid domain config.\n{error}") from error
        recipe = Config(section_order=CONFIG_SECTION_ORDER).from_str(base, interpolate=False)
        self.recipe = recipe.merge(own)
        self.lang: str = self.recipe["nlp"]["lang"]
        if not self.lang:
            raise GarnerError(f"{path} must set lang in its [nlp] section.")
        if not (self.name.isidentifier() and self.name.isascii()) or not self.name.startswith(
            f"{self.lang}_"
        ):
            raise GarnerError(
                f"{path} names the package, so it must look like {self.lang}_my_domain.cfg: "
                "the language, then ASCII letters, digits and underscores."
            )

    @property
    def name(self) -> str:
        return self.path.stem

    def paths(self, split: Split, assets: Path) -> list[Path]:
        return [
            assets / file.download if file.download else self.path.parent / str(file.path)
            for file in self.settings.files.values()
            if file.split == split
        ]
