"""Download a domain's files and check them."""

import shutil
from pathlib import Path

import requests

from ..domain import Domain
from ..errors import GarnerError
from .freshness import sha256

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 60


def fetch(domain: Domain, assets: Path, mirror: str = GITHUB) -> None:
    """`mirror` is a URL or a folder. A file appears under its name only once it is verified."""
    downloads = [(f.download, f.sha256) for f in domain.settings.files.values() if f.download]
    for name, expected in downloads:
        target = assets / name
        if target.is_file() and sha256(target) == expected:
            continue
        source = f"{mirror.rstrip('/')}/{name}"
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"{target.name}.part")
        try:
            _copy(source, partial)
            if (found := sha256(partial)) != expected:
                raise GarnerError(f"{source} has the SHA-256 checksum {found}, not {expected}.")
            partial.replace(target)
        except OSError as error:  # requests' errors are OSErrors too
            raise GarnerError(
                f"Cannot fetch {source}: {error}\nTo use a copy of the files, set the mirror "
                "(--vars.mirror in weasel) to its folder or URL."
            ) from error
        finally:
            partial.unlink(missing_ok=True)
        print(f"Fetched {name}")
    print(f"{domain.name} needs {len(downloads)} downloaded files; none is missing.")


def _copy(source: str, target: Path) -> None:
    if not source.startswith(("http://", "https://")):
        shutil.copyfile(Path(source).expanduser(), target)
        return
    with requests.get(source, stream=True, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        with target.open("wb") as file:
            file.writelines(response.iter_content(1 << 20))
