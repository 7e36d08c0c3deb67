"""Recognising NVIDIA's libraries and requirements by the pins table."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from chol.cuda import pins
from chol_wheels.symbols import installs, table

# NVIDIA's libraries that the table does not cover. Each name is also in its wheel's name or toolkit extra.
_UNCOVERED = ("cudss", "cufile", "cupti", "cusparseLt", "cutensor", "npp", "nvjpeg", "nvshmem", "nvvm")


@dataclass(frozen=True, slots=True, order=True)
class Part:
    """A component of one CUDA major version."""

    major: int
    name: str

    @property
    def component(self) -> pins.Component:
        return pins.for_major(self.major).components[self.name]


def parts() -> list[Part]:
    return [Part(major, name) for major, entry in pins.table().items() for name in entry.components]


def by_distribution(name: str) -> Part | None:
    return next((part for part in parts() if part.component.distribution == canonicalize_name(name)), None)


def component_name(file_name: str) -> str | None:
    """The component that a library belongs to, even under the hashed name that auditwheel gives a copy."""
    return next((part.name for part in parts() if part.component.owns(_plain(file_name))), None)


def is_driver(file_name: str) -> bool:
    return any(pins.matches(_plain(file_name), entry.driver_libraries) for entry in pins.table().values())


def is_copy(path: str, soname: str | None) -> bool:
    """Whether a binary is one of NVIDIA's libraries, by its file name or its SONAME."""
    names = filter(None, (path.rpartition("/")[2], soname))
    return any(component_name(name) or is_driver(name) for name in names)


def uncovered_name(file_name: str) -> str | None:
    """The product that a library belongs to, if it is NVIDIA's but outside the table: `cufile`, say."""
    found = (name for name in _UNCOVERED if re.match(rf"lib{name}[A-Za-z0-9]*[-._]", file_name))
    return next(map(str.lower, found), None)


def is_library_wheel(name: str) -> bool:
    """Whether a distribution is NVIDIA's own wheel of a library, in the table or not."""
    words = canonicalize_name(name).split("-")
    uncovered = words[0] in ("nvidia", "cutensor") and any(each.lower() in words for each in _UNCOVERED)
    return uncovered or by_distribution(name) is not None


def requirement_for(product: str, requirements: Iterable[Requirement]) -> str | None:
    """The requirement that installs a product outside the table, going by its name."""
    for each in requirements:
        if is_toolkit(each) and {product, "all"} & set(map(canonicalize_name, each.extras)):
            return f"{each.name}[{product}]"
        if product in canonicalize_name(each.name).split("-"):
            return each.name
    return None


def providers(soname: str) -> list[Part]:
    """The components that ship a library under exactly this SONAME. Both majors ship some."""
    return [part for part in parts() if _ships(part, soname)]


def _ships(part: Part, soname: str) -> bool:
    # Companions carry their main library's version, except that NVRTC's add the minor version to it.
    version = part.component.sonames[0].partition(".so.")[2]
    return part.component.owns(soname) and pins.is_version(soname.partition(".so.")[2], version)


def _plain(file_name: str) -> str:
    unhashed = re.sub(r"[-.][0-9a-f]{8}(?=\.so)", "", file_name)
    return f"{unhashed}." if unhashed.endswith(".so") else unhashed


def is_toolkit(requirement: Requirement) -> bool:
    return canonicalize_name(requirement.name) == pins.TOOLKIT


def is_nvidia(requirement: Requirement) -> bool:
    return is_toolkit(requirement) or by_distribution(requirement.name) is not None


def retired(requirement: Requirement) -> str | None:
    """The name to require in place of one such as `nvidia-cusparse-cu13`, which holds no library."""
    name = canonicalize_name(requirement.name)
    plain = re.sub(r"-cu13$", "", name)
    return plain if plain != name and plain in _toolkit_distributions() else None


@functools.cache
def _toolkit_distributions() -> frozenset[str]:
    lines = (line for release in table.shipped()[pins.TOOLKIT].values() for line in release.requires)
    return frozenset(canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0]) for line in lines)


def declared(requirements: Iterable[Requirement]) -> set[Part]:
    """The components that these requirements can install, directly or through one another."""
    requirements = list(requirements)
    named = [(part, each.specifier) for each in requirements if (part := by_distribution(each.name))]
    named += [(part, SpecifierSet()) for part in _through_toolkit(list(filter(is_toolkit, requirements)))]
    return {each for part, specifier in named for each in _brought_by(part, specifier)}


@functools.cache
def _brought_by(part: Part, specifier: SpecifierSet) -> frozenset[Part]:
    """A component, what it links, and what all its admitted releases require, as cuDNN's do cuBLAS."""
    releases = table.shipped()[part.component.distribution]
    asked = [
        {each.name for each in installs.requirements_of(releases[version], "x86_64")}
        for version in specifier.filter(releases)
    ]
    required = filter(None, map(by_distribution, set.intersection(*asked) if asked else ()))
    linked = (Part(part.major, name) for name in part.component.needs)
    return frozenset({part}).union(*(_brought_by(each, SpecifierSet()) for each in (*linked, *required)))


def _through_toolkit(requirements: list[Requirement]) -> Iterator[Part]:
    extras = {canonicalize_name(extra) for each in requirements for extra in each.extras}
    for part in parts():
        if part.component.specifier is None and extras & {part.name, "all"}:
            # A bound may name a release that is newer than any known here.
            bounds = [bound.version.removesuffix(".*") for each in requirements for bound in each.specifier]
            versions = [*pins.releases(), *bounds, f"{part.major}.999"]
            if any(
                pins.is_version(version, str(part.major))
                and all(each.specifier.contains(version) for each in requirements)
                for version in versions
            ):
                yield part


def conflict(requirements: Iterable[Requirement]) -> list[Requirement]:
    """Requirements that plainly cannot be met together; only the package index can rule out every conflict.

    They are bounds on `cuda-toolkit` that leave no release, or that and a wheel held below its oldest one.
    """
    requirements = list(requirements)
    toolkit = list(filter(is_toolkit, requirements))
    bounds = SpecifierSet(",".join(str(each.specifier) for each in toolkit))
    if not _admits(bounds, "0"):
        return toolkit
    oldest = next(iter(bounds.filter(pins.releases())), None)
    pinned = set(_through_toolkit(toolkit))
    if oldest is None or len({part.major for part in pinned}) != 1:
        return []
    floors = dict.fromkeys(("cudart", "nvrtc"), oldest.rpartition(".")[0]) | dict(
        pins.toolkit_components(oldest)
    )
    for each in requirements:
        part = by_distribution(each.name)
        if part and part in pinned and not _admits(each.specifier, floors.get(part.name, "0")):
            return [each, *toolkit]
    return []


def _admits(specifiers: SpecifierSet, floor: str) -> bool:
    """Whether some version from `floor` up meets `specifiers`."""
    # If one does, so does one at a bound or just over it.
    edges = [floor, *(each.version.removesuffix(".*") for each in specifiers if each.operator != "===")]
    versions = [Version(edge) for edge in edges]
    for release in [version.release for version in versions]:
        after = ((*release, 0, 0, 0, 1), (*release[:-1], release[-1] + 1))
        versions += [Version(".".join(map(str, each))) for each in after]
    exact = any(each.operator == "===" for each in specifiers)
    return exact or any(v >= Version(floor) and specifiers.contains(v, prereleases=True) for v in versions)


def indirect_libraries(needed: Iterable[str], major: int) -> list[str]:
    """The NVIDIA libraries that those in `needed` load, other than any in `needed` themselves."""
    needed = list(needed)
    entry = pins.for_major(major)
    loaded: list[str] = []
    for name in needed:
        if (component := entry.owner(name)) and name in component.sonames:
            order = [soname for each in entry.closure([component.name]) for soname in each.sonames]
            loaded += order[: order.index(name)]
    return [name for name in dict.fromkeys(loaded) if name not in needed]
