"""Clean virtual environments that hold a family, at the newest and the oldest that it admits."""

from __future__ import annotations

import importlib.metadata
import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol.errors import UnavailableError
from chol_wheels import archive, index, tools
from chol_wheels.family import Family
from chol_wheels.loading import libraries


class ConflictError(Exception):
    """No install meets the requirements. The message is uv's account of why."""


@dataclass(frozen=True, slots=True)
class Environment:
    folder: Path

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def site(self) -> Path:
        return next(self.folder.glob("lib/*/site-packages"))

    def locate(self, path: str) -> Path:
        """The real file for one of the family's installed paths."""
        if archive.in_site(path):
            return self.site / path.removeprefix(f"{archive.SITE}/")
        return self.folder / path.removeprefix(f"{archive.PREFIX}/")

    def versions(self) -> dict[str, str]:
        found = importlib.metadata.distributions(path=[str(self.site)])
        return dict(sorted((canonicalize_name(each.name), each.version) for each in found))


def check_runnable(family: Family) -> None:
    """Refuse wheels that this machine cannot run."""
    here = {"any", *tags.platform_tags()}
    for wheel in family.wheels:
        if family.windows or not any(tag.platform in here for tag in wheel.tags):
            libc = " ".join(platform.libc_ver()).strip()
            where = "Linux wheels only" if family.windows else "it on a machine that its tag admits"
            raise UnavailableError(
                f"--load cannot run {wheel.path.name} on this {platform.system()} {platform.machine()} "
                f"({libc}). Load {where}, or leave --load out."
            )


def create(family: Family, folder: Path, more: Sequence[str]) -> Environment:
    """Install the family and the requirements in `more`, with everything else at its newest."""
    python = _interpreter(family)
    done = tools.run([*tools.uv(), "venv", "--no-project", f"--python={python}", folder])
    if done.returncode:
        raise UnavailableError(
            f"--load needs Python {python} for these wheels. Run `uv python install {python}`, "
            f"or put it on PATH. uv said:\n{done.stderr.strip()}"
        )
    environment = Environment(folder)
    done = index.uv_pip("install", f"--python={environment.python}", *_wheels(family), *more)
    said = " ".join(done.stderr.split())
    if done.returncode and "No solution found" in said and not re.search("not found in|be queried", said):
        raise ConflictError(said.partition("dependencies")[2].strip(":╰─▶ ") or said)
    if done.returncode:
        raise UnavailableError(f"--load could not install the wheels. uv said:\n{done.stderr.strip()}")
    return environment


def oldest(family: Family, newest: Environment, beside: Sequence[str]) -> dict[str, str]:
    """The oldest versions, in one install, of NVIDIA's wheels and of any package that holds a linked library.

    The rest stay at their newest: what breaks in old pure-Python packages says nothing of how binaries load.
    """
    linked = {
        name for each in family.binaries.values() for name in each.needed if not libraries.is_system(name)
    }
    holders = {
        canonicalize_name(each.name)
        for each in importlib.metadata.distributions(path=[str(newest.site)])
        if linked
        & {row.partition(",")[0].rpartition("/")[2] for row in (each.read_text("RECORD") or "").split()}
    }
    # PyTorch's version decides which CUDA is installed, even for a binary that does not link it.
    lowered = {*holders, "torch"} & {canonicalize_name(each.name) for each in family.others}
    options = ["--resolution=lowest", "--only-binary=:all:", "--no-header", "--no-annotate"]
    # Where some requirement has only source releases, NVIDIA's can still be resolved by themselves.
    for wanted in ([*_wheels(family), *beside], [*map(str, family.requirements)]):
        done = index.uv_pip("compile", "-", f"--python={newest.python}", *options, stdin="\n".join(wanted))
        if not done.returncode:
            pairs = (line.strip().partition("==") for line in done.stdout.splitlines())
            return {
                name: version
                for name, _, version in pairs
                if version and (holds_cuda(name) or name in lowered)
            }
    raise UnavailableError(f"--load could not resolve the oldest install. uv said:\n{done.stderr.strip()}")


def holds_cuda(distribution: str) -> bool:
    return distribution == pins.TOOLKIT or libraries.is_nvidias(distribution)


def _wheels(family: Family) -> list[str]:
    extras = f"[{','.join(family.extras)}]" if family.extras else ""
    return [f"{wheel.name}{extras} @ {wheel.path.resolve().as_uri()}" for wheel in family.wheels]


def _interpreter(family: Family) -> str:
    """This Python if the wheels admit it, or else the version that they ask for."""
    here = set(tags.sys_tags())
    for wheel in (each for each in family.wheels if not here & each.tags):
        tag = min(wheel.tags, key=str)
        return f"3.{tag.interpreter[3:]}{'t' * tag.abi.endswith('t')}"
    return sys.executable
