"""The Python axis: an environment made of requirements, or one that exists."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from chol.errors import InputError, UnavailableError
from chol_conformance.environments import cache
from chol_conformance.environments.installer import Installer, python_in
from chol_conformance.run import fingerprint

# Where an interpreter's packages are: in the site folders, or in the source trees of editable installs.
_WHERE = """
import sys
sys.path = [entry for entry in sys.path if entry]
import importlib.metadata, json, urllib.parse, urllib.request
origins = [json.loads(d.read_text("direct_url.json") or "{}") for d in importlib.metadata.distributions()]
trees = [o["url"] for o in origins if o.get("dir_info", {}).get("editable")]
print(json.dumps([sys.path, [urllib.request.url2pathname(urllib.parse.urlsplit(t).path) for t in trees]]))
"""


@dataclass(frozen=True, slots=True)
class Python:
    """Requirements to install, or else an interpreter."""

    label: str
    requirements: tuple[str, ...] = ()
    interpreter: Path | None = None

    @classmethod
    def of_requirement(cls, text: str, companions: Sequence[str] = ()) -> Python:
        """A requirement, or the path of a wheel or project. NumPy comes with it."""
        requirements = tuple(dict.fromkeys(map(_checked, [text, *companions, "numpy"])))
        first = requirements[0]
        return cls(Path(first).name if Path(first).is_absolute() else first, requirements)

    @classmethod
    def at(cls, interpreter: Path) -> Python:
        in_environment = interpreter.parent.name in ("bin", "Scripts") and interpreter.parents[1].name
        return cls(in_environment or interpreter.name, interpreter=interpreter)

    @property
    def package(self) -> str | None:
        """The name of the distribution under test, where it can be told."""
        if not self.requirements:
            return None
        first = self.requirements[0]
        return Path(first).name.partition("-")[0] if Path(first).is_absolute() else Requirement(first).name

    def provide(self, installer: Installer) -> Path:
        if self.interpreter:
            return self.interpreter
        local = fingerprint.of_files(*filter(Path.is_absolute, map(Path, self.requirements)))
        base = sys.base_prefix, sys.version
        return python_in(cache.provide(self.label, self.requirements, installer.create, local, base))


def state_of(interpreter: Path) -> str:
    """A fingerprint that changes when packages are installed or removed, or an editable one is rebuilt."""
    try:
        answer = subprocess.run([interpreter, "-c", _WHERE], capture_output=True, check=True, timeout=60)
        sites, trees = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise UnavailableError(f"{interpreter.name} does not run as a Python interpreter") from None
    records = [record for site in sites for record in sorted(Path(site).glob("*.dist-info/RECORD"))]
    return fingerprint.digest(interpreter, sites, fingerprint.of_files(*records, *map(Path, trees)))


def _checked(text: str) -> str:
    if (text.endswith(".whl") or text.startswith(".") or "/" in text) and Path(text).exists():
        return str(Path(text).resolve())
    try:
        Requirement(text)
    except InvalidRequirement:
        raise InputError(
            f"{text!r} is neither a requirement, such as 'mlx[cpu]==0.32.0', nor a path that exists."
        ) from None
    return text.strip()
