"""Resolving requirements with uv, and reading the releases that are newer than the table of symbols."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from chol.errors import UnavailableError
from chol_wheels import tools, uv_settings
from chol_wheels.symbols import reading, table

Versions = dict[str, str]


class NotListedError(UnavailableError):
    """The index answered, and has no package of a name that was asked for."""


def uv_pip(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Run `uv pip` with the user's package indexes, but with none of their constraints or overrides."""
    with tempfile.TemporaryDirectory(prefix="chol-uv-") as folder:
        file = Path(folder, "uv.toml")
        file.write_text(uv_settings.index_only(Path.cwd(), os.environ), encoding="utf-8")
        command = [*tools.uv(), "pip", *arguments, f"--config-file={file}"]
        return tools.run(command, stdin, without=uv_settings.RESOLVER_VARIABLES)


@dataclass(frozen=True, slots=True)
class Index:
    """The package index as a machine of one platform sees it. Wheels are laid out in `folder`."""

    machine: str
    folder: Path
    progress: Callable[[str], None]
    python_version: str | None = None
    windows: bool = False

    def resolve(self, requirements: Iterable[str], *, lowest: bool = False) -> Versions | None:
        """The newest or oldest versions that meet `requirements`; None if they conflict."""
        strategy = "lowest" if lowest else "highest"
        options = ["--no-header", "--no-annotate", f"--resolution={strategy}"]
        done = self._uv("compile", "-", *options, stdin="\n".join(requirements))
        # uv also reports a package that it could not look up as a conflict; that is no fault of a wheel.
        said = " ".join(done.stderr.split())
        unreachable = any(sign in said for sign in ("was not found in", "could not be queried"))
        if done.returncode and "No solution found" in said and not unreachable:
            return None
        if done.returncode:
            unlisted = "was not found in the package registry" in said and "could not be queried" not in said
            error = NotListedError if unlisted else UnavailableError
            raise error(f"this needs the package index, and uv failed:\n{done.stderr.strip()}")
        pairs = (line.partition("==") for line in done.stdout.splitlines())
        return {name: version.strip() for name, separator, version in pairs if separator}

    def table_with(self, versions: Versions) -> table.Table:
        """The table of symbols, with any of these releases that it lacks downloaded and read."""
        known = table.shipped()
        releases = [release for each in known.values() for release in each.values()]
        for name, version in versions.items():
            release = known.get(name, {}).get(version)
            if name in known and not (release and self.machine in release.machines):
                root = self.fetch(name, version)
                members = [file.relative_to(root).as_posix() for file in root.rglob("*")]
                metadata = next(root.glob("*.dist-info/METADATA")).read_bytes()
                releases.append(reading.release(metadata, members, root.joinpath, [self.machine]))
        return table.arrange(releases)

    def fetch(self, distribution: str, version: str) -> Path:
        """A folder with one wheel's files, as links into uv's cache. Nothing in the wheel is run."""
        target = self.folder / f"{distribution}-{version}"
        if not target.is_dir():
            self.progress(f"fetching {distribution} {version}")
            options = ["--no-deps", "--link-mode=symlink", f"--target={target}"]
            done = self._uv("install", *options, f"{distribution}=={version}")
            if done.returncode:
                raise UnavailableError(f"could not fetch {distribution} {version}:\n{done.stderr.strip()}")
        return target

    def _uv(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        platform = "windows" if self.windows else f"{self.machine}-manylinux_2_39"
        target = [f"--python={sys.executable}", f"--python-platform={platform}"]
        target += [f"--python-version={self.python_version}"] if self.python_version else []
        return uv_pip(*arguments, "--only-binary=:all:", *target, stdin=stdin)
