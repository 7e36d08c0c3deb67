"""From a name to a target: a built-in one, an entry point, a user's function, or `lapack:PATH`."""

from __future__ import annotations

import difflib
import functools
import os
from pathlib import Path

from chol.errors import InputError
from chol_conformance.model.contract import Contract
from chol_conformance.targets.bare import lapack_target
from chol_conformance.targets.builtin import builtin_targets
from chol_conformance.targets.target import Target

ENTRY_POINT_GROUP = "chol_conformance.targets"


@functools.cache
def catalog() -> tuple[Target, ...]:
    """Every target that has a name, whether or not it can run here. A built-in name cannot be taken over."""
    from importlib.metadata import entry_points

    targets = {target.name: target for target in builtin_targets()}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        place = entry.value.partition("[")[0].replace(" ", "")
        about = f"{place}, from {entry.dist.name}" if entry.dist else place
        targets.setdefault(entry.name, _function(entry.name, about, place))
    return tuple(targets.values())


def resolve(name: str) -> Target:
    """The target called `name`. None of its code is imported."""
    named = {target.name: target for target in catalog()}
    if name in named:
        return named[name]
    kind, _, path = name.partition(":")
    if kind == "lapack" and path and (not _is_dotted_name(path) or path.endswith((".so", ".dylib"))):
        return _lapack(name, path)
    source, _, function = name.rpartition(":")
    if not source or not _is_dotted_name(function):
        raise InputError(_unknown(name, list(named)))
    if _is_dotted_name(source) and not source.endswith(".py"):
        return _function(name, "your function", name)
    file = Path(source).expanduser().absolute()
    if file.suffix != ".py" or not file.is_file():
        raise InputError(f"target {name!r}: there is no Python file {source!r}. Check the path.")
    # The name goes into records, which hold no absolute paths.
    return _function(f"{os.path.relpath(file)}:{function}", "your function", f"{file}:{function}")


def _lapack(name: str, path: str) -> Target:
    file = Path(path).expanduser().absolute()
    if file.is_file():
        return lapack_target(f"lapack:{os.path.relpath(file)}", str(file))
    if os.sep in path:
        raise InputError(f"target {name!r}: there is no file {path!r}. Give the path of a shared library.")
    return lapack_target(name, path)  # for the dynamic loader to find


def _function(name: str, description: str, place: str) -> Target:
    return Target(name, description, "function", Contract(), option=place)


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _unknown(name: str, known: list[str]) -> str:
    if ".py" in name:
        return f"target {name!r} names no function. Write it as FILE.py:FUNCTION."
    close = difflib.get_close_matches(name.lower(), known, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return (
        f"there is no target {name!r}.{guess} `chol-conformance targets` lists them; "
        "your own is MODULE:FUNCTION or FILE.py:FUNCTION, and a shared library is lapack:PATH."
    )
