"""Where an admitted install will not load.

A binary fails to load because of one library that lacks what it asks for. So checking each admitted pair of
releases checks every combination of them.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement

from chol.cuda import pins
from chol_wheels import nvidia
from chol_wheels.symbols.installs import Installs
from chol_wheels.symbols.table import Release


@dataclass(frozen=True, slots=True)
class Use:
    """A binary's need of the library `soname`, which `distribution` ships, and of these symbols in it.

    `source` is the release that holds the binary, if it is one of NVIDIA's own.
    """

    binary: str
    distribution: str
    soname: str
    symbols: frozenset[str] = frozenset()
    source: Release | None = None

    def gap(self, provider: Release) -> Gap | None:
        if not provider.ships(self.soname):
            return Gap(self, provider)
        library = provider.libraries.get(self.soname)
        if library is None or self.symbols <= library.exports:
            return None
        return Gap(self, provider, tuple(sorted(self.symbols - library.exports)))


@dataclass(frozen=True, slots=True)
class Gap:
    """A release that lacks `symbols` that a binary needs or, with no symbols, lacks the library."""

    use: Use
    provider: Release
    symbols: tuple[str, ...] = ()

    def __str__(self) -> str:
        use = self.use
        requester = f"{use.binary} of {use.source}" if use.source else use.binary
        if not self.symbols:
            return f"{requester} needs {use.soname}, which {self.provider} lacks."
        more = f" and {len(self.symbols) - 4} more" if len(self.symbols) > 4 else ""
        symbols = ", ".join(self.symbols[:4]) + more
        return f"{requester} needs {symbols}, which {use.soname} of {self.provider} lacks."


def check(requirements: Iterable[Requirement | str], machine: str = "x86_64") -> list[Gap] | None:
    """Whether a pin loads: the gaps between the NVIDIA libraries that it admits, and so [] if it does.

    None if the table has no install that meets it.
    """
    installs = Installs(requirements, machine)
    return list(between(installs, installs.distributions)) if installs.find() else None


def find(installs: Installs, uses: Collection[Use]) -> list[Gap]:
    """Every gap that binaries with these `uses` can meet, their own first."""
    return [*own(installs, uses), *between(installs, loaded(installs, uses))]


def own(installs: Installs, uses: Iterable[Use]) -> Iterator[Gap]:
    for use in uses:
        yield from filter(None, map(use.gap, installs.admitted(use.distribution)))


def between(installs: Installs, distributions: Iterable[str]) -> Iterator[Gap]:
    """The gaps that the libraries of these distributions meet in one another, newest first."""
    for name in sorted(distributions):
        for release in reversed(installs.admitted(name)):
            for gap in own(installs, uses_of(release)):
                if installs.find(release, gap.provider):
                    yield gap


def loaded(installs: Installs, uses: Iterable[Use]) -> list[str]:
    """The installed distributions whose libraries these uses load, each after those that it links."""
    ordered: dict[str, None] = {}

    def visit(name: str) -> None:
        if name in installs.distributions and name not in ordered:
            linked = {use.distribution for each in installs.admitted(name) for use in uses_of(each)}
            for each in sorted(linked):
                visit(each)
            ordered[name] = None

    for use in uses:
        visit(use.distribution)
    return list(ordered)


@functools.cache
def uses_of(release: Release) -> tuple[Use, ...]:
    """What a release's libraries need of other distributions."""
    part = nvidia.by_distribution(release.distribution)
    return tuple(
        Use(name, owner.distribution, soname, symbols, release)
        for name, library in release.libraries.items()
        for soname, symbols in library.imports.items()
        if part and (owner := pins.for_major(part.major).owner(soname)) and owner is not part.component
    )


def plain_uses(components: Iterable[pins.Component]) -> list[Use]:
    """The uses of a binary that links these components and takes no symbol in particular."""
    return [Use("a binary", each.distribution, each.sonames[-1]) for each in components]
