"""The pins table and the list of CUDA releases, read from the data files beside this module."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chol.errors import InputError

TOOLKIT = "cuda-toolkit"
CAUTION = (
    f"An environment holds one {TOOLKIT}, and PyTorch pins it too, so uv may silently take an old PyTorch: "
    "check with `chol-wheels pins --beside torch`."
)
_REPEATS = "toolkit_repeats"

# What the GPU path takes beside CuPy and a driver: cuSOLVER, and NVRTC with the runtime's headers.
SOLVER_COMPONENTS = ("cusolver", "cudart", "nvrtc")


def stem(file_name: str) -> str:
    """A shared library's name with no version: `libcublas` for `libcublas.so.13`."""
    return file_name.partition(".so")[0]


def matches(file_name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(file_name, pattern) for pattern in patterns)


@dataclass(frozen=True, slots=True)
class Component:
    """One NVIDIA wheel. pins.toml describes the fields."""

    name: str
    distribution: str
    sonames: tuple[str, ...]
    folder: str
    specifier: str | None = None
    needs: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    dlls: tuple[str, ...] = ()
    dll_folder: str | None = None

    @property
    def patterns(self) -> tuple[str, ...]:
        """Globs that match this component's libraries, in any release."""
        return tuple(f"{name}.so.*" for name in (*map(stem, self.sonames), *self.companions))

    def owns(self, file_name: str) -> bool:
        """Whether `file_name` is one of this component's libraries, in any release."""
        return matches(file_name, self.patterns)


@dataclass(frozen=True, slots=True)
class Pins:
    """The table's entry for one CUDA major version."""

    major: int
    toolkit: str
    cupy: str
    driver: int
    driver_libraries: tuple[str, ...]
    components: Mapping[str, Component]
    solver_bounds: tuple[str, ...] = ()

    @property
    def cupy_distribution(self) -> str:
        return self.cupy.partition(">")[0]

    @property
    def excludes(self) -> list[str]:
        """Globs for every library that must stay out of a wheel."""
        owned = (pattern for component in self.components.values() for pattern in component.patterns)
        return [*owned, *self.driver_libraries]

    def closure(self, names: Iterable[str]) -> tuple[Component, ...]:
        """The named components and all that they need, each after what it needs."""
        ordered: dict[str, Component] = {}
        for name in names:
            component = self.components[name]
            ordered.update((needed.name, needed) for needed in self.closure(component.needs))
            ordered[name] = component
        return tuple(ordered.values())

    def owner(self, file_name: str) -> Component | None:
        """The component that a library of this name belongs to, whatever its version."""
        return next((each for each in self.components.values() if each.owns(file_name)), None)

    def requirements(self, names: Iterable[str], toolkit: str | None = None) -> list[str]:
        """Requirements that admit only coherent sets of the named components.

        Every extra is spelled out, because on older releases `cuda-toolkit[cusolver]` pins cuSOLVER alone.
        """
        components = self.closure(names)
        extras = ",".join(sorted(each.name for each in components if each.specifier is None))
        apart = [each.distribution + each.specifier for each in components if each.specifier]
        return [f"{TOOLKIT}[{extras}]{toolkit or self.toolkit}", *apart] if extras else apart

    def solver_requirements(self) -> list[str]:
        """All that the GPU path needs beside a driver."""
        return [self.cupy, *(self.solver_bounds or self.requirements(SOLVER_COMPONENTS))]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {
        key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
        for key, value in entry.items()
    }


@functools.cache
def table() -> Mapping[int, Pins]:
    """The pins of every supported CUDA major version, oldest first."""
    entries = {}
    for major, entry in _read("pins.toml").items():
        components = {name: Component(name, **_fields(row)) for name, row in entry.pop("components").items()}
        entries[int(major)] = Pins(int(major), components=components, **_fields(entry))
    return entries


def for_major(major: int) -> Pins:
    if major not in table():
        raise InputError(f"CUDA {major} is not supported; choose from {', '.join(map(str, table()))}")
    return table()[major]


@functools.cache
def releases() -> Mapping[str, Mapping[str, str]]:
    """The component versions of each CUDA release, oldest first."""
    return {
        release: {name: version for name, version in row.items() if name != _REPEATS}
        for release, row in _read("releases.toml").items()
    }


@functools.cache
def toolkit_components(release: str) -> Mapping[str, str]:
    """The versions that `cuda-toolkit` pins for a known release, which are not always those it shipped."""
    return releases()[_read("releases.toml")[release].get(_REPEATS, release)]


def is_version(full: str, version: str) -> bool:
    """Whether `version` is `full`, or `full` with its last parts left off."""
    return f"{full}.".startswith(f"{version}.")


def toolkit_release(cusolver_version: str, *cublas_versions: str) -> str | None:
    """The CUDA release that shipped a cuSOLVER version, or None if no known release did.

    Patch releases often share one cuSOLVER. The version of the cuBLAS beside it tells them apart;
    failing that, the answer is what they have in common, such as "13.0".
    """
    known = releases()
    shipped = [name for name, parts in known.items() if is_version(parts["cusolver"], cusolver_version)]
    exact = [name for name in shipped if any(is_version(known[name]["cublas"], v) for v in cublas_versions)]
    columns = zip(*(name.split(".") for name in exact or shipped), strict=True)
    shared = itertools.takewhile(lambda column: len(set(column)) == 1, columns)
    return ".".join(column[0] for column in shared) or None
