"""Resolving and fetching NVIDIA's wheels with uv, which brings its own cache and index settings."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from chol.errors import UnavailableError
from chol_wheels import tools

Versions = dict[str, str]


@dataclass(frozen=True, slots=True)
class Index:
    """The package index as a Linux machine of one architecture sees it. Wheels are laid out in `folder`."""

    machine: str
    folder: Path
    progress: Callable[[str], None]

    def resolve(self, requirements: Iterable[str], *, lowest: bool = False) -> Versions | None:
        """The newest or oldest versions that meet `requirements`; None if they conflict."""
        strategy = "lowest" if lowest else "highest"
        options = ["--no-header", "--no-annotate", f"--resolution={strategy}"]
        done = tools.run(self._command("compile", "-", *options), stdin="\n".join(requirements))
        # uv also reports a package that it could not look up as a conflict; that is no fault of a wheel.
        unreachable = any(
            sign in " ".join(done.stderr.split()) for sign in ("was not found in", "could not be queried")
        )
        if done.returncode and "No solution found" in done.stderr and not unreachable:
            return None
        if done.returncode:
            raise UnavailableError(f"--range needs the package index, and uv failed:\n{done.stderr.strip()}")
        pairs = (line.partition("==") for line in done.stdout.splitlines())
        return {name: version.strip() for name, separator, version in pairs if separator}

    def fetch(self, distribution: str, version: str) -> Path:
        """A folder with one wheel's files, as links into uv's cache. Nothing in the wheel is run."""
        target = self.folder / f"{distribution}-{version}"
        if not target.is_dir():
            self.progress(f"fetching {distribution} {version}")
            options = ["--no-deps", "--link-mode=symlink", f"--target={target}"]
            done = tools.run(self._command("install", *options, f"{distribution}=={version}"))
            if done.returncode:
                raise UnavailableError(f"could not fetch {distribution} {version}:\n{done.stderr.strip()}")
        return target

    def _command(self, *arguments: str) -> list[str]:
        platform = f"--python-platform={self.machine}-manylinux_2_39"
        return [*tools.uv(), "pip", *arguments, "--only-binary=:all:", f"--python={sys.executable}", platform]
