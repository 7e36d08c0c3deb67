"""Which of NVIDIA's libraries a family's requirements install, and where."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol.errors import UnavailableError
from chol_wheels import archive, family, needs, nvidia
from chol_wheels.family import Family
from chol_wheels.loading import libraries

# Requirements, and whether to take the oldest, to the versions that install; None if they conflict.
Resolver = Callable[[Sequence[str], bool], dict[str, str] | None]

# Common requirements that neither install nor load a library for anyone else.
INERT = frozenset(
    [
        "attrs",
        "click",
        "filelock",
        "fsspec",
        "jinja2",
        "matplotlib",
        "networkx",
        "numpy",
        "packaging",
        "pandas",
        "pillow",
        "protobuf",
        "psutil",
        "pyyaml",
        "requests",
        "rich",
        "scipy",
        "setuptools",
        "six",
        "sympy",
        "tqdm",
        "typing-extensions",
    ]
)


@dataclass(frozen=True, slots=True)
class Source:
    """The wheel that installs a library in `folder`. `indirect` if only another package asks for it."""

    distribution: str
    folder: str
    indirect: bool = False


class Supply:
    """The package index is asked only about a library that the family's own requirements do not explain."""

    def __init__(self, members: Family, resolve: Resolver | None = None) -> None:
        self.family, self._resolve = members, resolve
        self.own = [*members.requirements, *members.others]
        inside = {wheel.name for wheel in members.wheels}
        self.outside = [each for each in members.others if canonicalize_name(each.name) not in inside | INERT]
        self.unreachable = False
        self.extra_for = functools.cache(self._extra_for)
        self.direct = functools.cache(lambda name: self._source(name, self.own))

    @property
    def has_nvidia(self) -> bool:
        """Whether the family means to get NVIDIA's libraries from wheels, and not from the system."""
        return bool(self.family.requirements) or any(
            libraries.is_nvidias(canonicalize_name(each.name)) for each in self.own
        )

    def brought_by(self, name: str) -> list[str]:
        """What one of NVIDIA's libraries loads in its turn. Both major versions have some names."""
        return libraries.brought_by(name, self._major)

    @functools.cached_property
    def _major(self) -> int:
        return needs.likely_major(self.family)

    def requires(self, distribution: str) -> bool:
        names = [*(each.name for each in self.own), *(wheel.name for wheel in self.family.wheels)]
        return any(canonicalize_name(name) == distribution for name in names)

    def source(self, name: str, *, anywhere: bool = False) -> Source | None:
        """A library's source in both the oldest and the newest install; with `anywhere`, in either."""
        return self.direct(name) or self.indirect(name, anywhere=anywhere)

    def indirect(self, name: str, *, anywhere: bool = False) -> Source | None:
        """As `source`, counting only what other packages require."""
        if not libraries.is_nvidia(name):
            return None
        ends = [self._source(name, install) for install in self.ends.values()]
        if (any if anywhere else all)(ends) and (found := next(filter(None, ends), None)):
            return Source(found.distribution, found.folder, indirect=True)
        return None

    def lacking_end(self, name: str) -> str | None:
        """`oldest` or `newest`, if that install lacks a library which the other has."""
        lacking = [end for end, install in self.ends.items() if not self._source(name, install)]
        return lacking[0] if len(lacking) == 1 < len(self.ends) else None

    @functools.cached_property
    def ends(self) -> dict[str, list[Requirement]]:
        """What the other requirements install in their turn, at their newest and oldest."""
        if not self.outside:
            return {}
        wanted = [str(each) for each in self.outside]
        try:
            ends = {
                end: self._resolve and self._resolve(wanted, end == "oldest") for end in ("newest", "oldest")
            }
        except UnavailableError:
            ends = {}
        self.unreachable = not ends.get("newest")
        return {
            end: [Requirement(f"{name}=={version}") for name, version in install.items()]
            for end, install in ends.items()
            if install
        }

    def _extra_for(self, name: str) -> str | None:
        """An extra, not yet asked for, with which the library would be installed."""
        markers = " ".join(str(each.marker) for wheel in self.family.wheels for each in wheel.requirements)
        extras = dict.fromkeys(re.findall(r"extra == ['\"]([^'\"]+)", markers))
        sizes = {}
        for extra in extras:
            active = family.in_force(self.family.wheels, self.family.machine, [*self.family.extras, extra])
            if self._source(name, active):
                sizes[extra] = len(active)
        return min(sizes, key=sizes.__getitem__, default=None)

    def namesake(self, name: str) -> str | None:
        """A requirement that is named after a library, as `librmm-cu12` is after `librmm.so`."""
        names = (canonicalize_name(each.name) for each in self.outside)
        bare = {re.sub(r"-(cu|cuda-?)\d+x?$", "", each): each for each in names}
        short = canonicalize_name(libraries.short(name))
        return bare.get(f"lib{short}") or bare.get(short)

    def wrong_version(self, name: str) -> Requirement | None:
        """A requirement of the right wheel that installs another major version of the library."""
        return next((each for each in self._versioned_apart(name, self.own) if not self.direct(name)), None)

    def _source(self, name: str, requirements: Sequence[Requirement]) -> Source | None:
        windows = self.family.windows
        if apart := self._versioned_apart(name, requirements):
            part = nvidia.Part(12, libraries.component(name) or "")
            fits = _installs_major(apart, re.findall(r"\d+", name)[-1])
            return _source(apart[0].name, libraries.folder_of(part, windows=windows)) if fits else None
        if candidates := set(libraries.parts(name)) & nvidia.declared(requirements):
            part = max(candidates)
            return _source(part.component.distribution, libraries.folder_of(part, windows=windows))
        names: set[str] = {canonicalize_name(each.name) for each in requirements}
        if name in libraries.CUDA_11:
            later = pins.for_major(12).components[libraries.CUDA_11[name]]
            distribution = later.distribution.replace("-cu12", "-cu11")
            return _source(distribution, later.folder) if distribution in names else None
        return self._product_source(name, requirements, names)

    def _product_source(
        self, name: str, requirements: Sequence[Requirement], names: set[str]
    ) -> Source | None:
        if (product := libraries.product(name)) is None:
            return None
        for major in pins.table():
            through_toolkit = any(
                nvidia.is_toolkit(each)
                and {product.name, "all"} & set(map(canonicalize_name, each.extras))
                and product.folder(13) == "nvidia/cu13/lib"
                and _admits_major([each], str(major))
                for each in requirements
            )
            distribution = product.distribution(major)
            if through_toolkit or {distribution, distribution.removesuffix("-libs")} & names:
                return _source(distribution, product.folder(major, windows=self.family.windows))
        return None

    @staticmethod
    def _versioned_apart(name: str, requirements: Iterable[Requirement]) -> list[Requirement]:
        """The requirements of cuDNN or NCCL, whose wheels keep their name as the SONAME changes."""
        component = libraries.component(name)
        if component not in ("cudnn", "nccl") or not re.search(r"\d", name):
            return []
        return [
            each
            for each in requirements
            if canonicalize_name(each.name).startswith(f"nvidia-{component}-cu1")
        ]


def _source(distribution: str, folder: str) -> Source:
    return Source(canonicalize_name(distribution), f"{archive.SITE}/{folder}")


def _admits_major(requirements: Sequence[Requirement], major: str) -> bool:
    bounds = SpecifierSet(",".join(str(each.specifier) for each in requirements))
    edges = [each.version.removesuffix(".*") for each in bounds if each.operator != "==="]
    versions = [f"{major}.0", f"{major}.999", *edges, *(f"{each}.0.0.1" for each in edges)]
    return any(pins.is_version(each, major) and bounds.contains(each) for each in versions)


def _installs_major(requirements: Sequence[Requirement], major: str) -> bool:
    """Whether an installer, which takes the newest that it may, ends at this major version."""
    part = nvidia.by_distribution(re.sub(r"-cu1\d$", "-cu12", canonicalize_name(requirements[0].name)))
    current = int(part.component.sonames[0].rpartition(".")[2]) if part else 0
    later = range(int(major) + 1, current + 1)
    return (
        int(major) <= current
        and _admits_major(requirements, major)
        and not any(_admits_major(requirements, str(each)) for each in later)
    )
