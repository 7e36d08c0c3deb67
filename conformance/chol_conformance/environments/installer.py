"""All that is asked of uv: resolving, installing, downloading, and listing a package's releases."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tomllib
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from chol.atomic import replacing
from chol.errors import UnavailableError

_DOWNLOAD_TIMEOUT = 60
_NO_ACCESS = re.compile(r"\b40[13] (Unauthorized|Forbidden)|Failed to fetch|error sending request")


class NoSolutionError(UnavailableError):
    """The index answered, and has nothing that meets the requirements."""


class IndexAccessError(UnavailableError):
    """The index refused us, or could not be reached."""


@dataclass(frozen=True, slots=True)
class Installer:
    """With a `wheelhouse`, it uses that folder and no network. Otherwise uv's own settings hold."""

    wheelhouse: Path | None = None

    def unpack(self, requirements: Sequence[str], folder: Path) -> None:
        """Install into a bare folder."""
        self._pip("install", "--python", sys.executable, "--target", str(folder), "--", *requirements)

    def create(self, requirements: Sequence[str], folder: Path) -> None:
        """Install into a new virtual environment of this Python."""
        _uv("venv", "--no-project", "--relocatable", "--python", sys.executable, str(folder))
        self._pip("install", "--python", str(python_in(folder)), "--", *requirements)

    def releases(self, package: str, above: Version, below: Version) -> Iterator[Version]:
        """The releases strictly between two that have a wheel for this platform, oldest first."""
        try:
            # uv words an index that hides the package just as it does an empty range.
            self._oldest(package)
        except NoSolutionError as error:
            raise UnavailableError(
                f"cannot list the releases of {package}: the index offers no wheel of it for this Python. "
                f"Check the name, the index and your login. {error}"
            ) from None
        with suppress(NoSolutionError):
            while True:
                # `>1.1` would leave out 1.1.post1 as well.
                above = self._oldest(f"{package}>={above.public},!={above.public},<{below.public}")
                yield above

    def _oldest(self, requirement: str) -> Version:
        (oldest,) = self._resolve([requirement], "--no-deps", "--resolution=lowest", constrained=False)
        return Version(oldest["version"])

    def download(self, requirements: Sequence[str], folder: Path, *options: str) -> Iterator[Path]:
        """Put in `folder` the wheels of `requirements` and of all they need."""
        for package in self._resolve(requirements, *options):
            for wheel in _distinct(package.get("wheels") or [package.get("archive", {})]):
                if not (location := wheel.get("url") or wheel.get("path")):
                    raise UnavailableError(f"{package['name']} is not a wheel. Build one into {folder}.")
                url = location if "url" in wheel else Path(location).absolute().as_uri()
                yield _fetch(url, wheel.get("hashes", {}).get("sha256"), folder)

    def _resolve(
        self, requirements: Sequence[str], *options: str, constrained: bool = True
    ) -> list[dict[str, Any]]:
        lock = self._pip(
            *("compile", "-", "--format=pylock.toml", "--only-binary=:all:", "--python", sys.executable),
            *options,
            stdin="\n".join(requirements),
            constrained=constrained,
        )
        return list(tomllib.loads(lock).get("packages", ()))

    def _pip(self, command: str, *arguments: str, stdin: str = "", constrained: bool = True) -> str:
        offline = ["--offline", "--no-index", "--find-links", str(self.wheelhouse)] if self.wheelhouse else []
        return _uv("pip", command, *offline, *arguments, stdin=stdin, constrained=constrained)


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _uv(*arguments: str, stdin: str = "", constrained: bool = True) -> str:
    # The settings of whatever project we were started in, such as its overrides, must not bend a pin.
    ignored = ["VIRTUAL_ENV", "UV_OVERRIDE"] + ["UV_CONSTRAINT"] * (not constrained)
    environ = {name: value for name, value in os.environ.items() if name not in ignored}
    done = subprocess.run(
        [_find_uv(), "--quiet", "--color=never", "--project", sys.base_prefix, *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=environ | {"UV_NO_WRAP": "1"},
        check=False,
    )
    if done.returncode:
        message = " ".join(
            word for word in done.stderr.split() if word.isascii() or any(map(str.isalnum, word))
        )
        kind: type[UnavailableError] = NoSolutionError if "No solution found" in message else UnavailableError
        kind = IndexAccessError if _NO_ACCESS.search(message) else kind
        raise kind(f"uv: {message.removeprefix('error: ')[:800] or f'exit status {done.returncode}'}")
    return done.stdout


def _find_uv() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
    raise UnavailableError("uv, which makes environments, was not found. Run: python -m pip install uv")


def _distinct(wheels: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Less those whose tags another has too: NVIDIA publishes some wheels twice, at hundreds of megabytes."""
    if len(wheels) == 1:
        return wheels
    tags = [parse_wheel_filename(_name(wheel.get("url") or wheel["path"]))[3] for wheel in wheels]
    return [wheel for wheel, own in zip(wheels, tags, strict=True) if not any(own < other for other in tags)]


def _name(url: str) -> str:
    return Path(urllib.parse.unquote(urllib.parse.urlsplit(url).path)).name


def _fetch(url: str, sha256: str | None, folder: Path) -> Path:
    path = folder / _name(url)
    present = None
    if path.is_file():
        with path.open("rb") as wheel:
            present = hashlib.file_digest(wheel, "sha256").hexdigest()
        if present == sha256:
            return path
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=_DOWNLOAD_TIMEOUT) as source, replacing(path) as file:
            while block := source.read(1 << 20):
                digest.update(block)
                file.write(block)
            if sha256 not in (None, digest.hexdigest()):
                raise UnavailableError(f"{path.name} arrived damaged. Run the command again.")
            if present not in (None, digest.hexdigest()):
                raise UnavailableError(
                    f"{path} is another build of that wheel. Remove it to download this one."
                )
    except OSError as error:
        raise UnavailableError(f"cannot download {path.name}: {error}") from None
    return path
