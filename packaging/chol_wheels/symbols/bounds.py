"""Requirements under which every admitted install loads: a floor on the toolkit, or bounds on each wheel."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from chol.cuda import pins
from chol_wheels import nvidia
from chol_wheels.symbols import gaps
from chol_wheels.symbols.gaps import Use
from chol_wheels.symbols.installs import Install, Installs
from chol_wheels.symbols.table import Release, Table

Spans = dict[str, list[Release]]


@dataclass(frozen=True, slots=True)
class Demand:
    """What a pin has to serve: binaries of one CUDA major version and architecture, with these uses.

    `within` are requirements that stay, so that bounds on each wheel must agree with them.
    """

    entry: pins.Pins
    uses: tuple[Use, ...]
    machine: str = "x86_64"
    table: Table | None = None
    within: tuple[str, ...] = ()

    @property
    def components(self) -> tuple[pins.Component, ...]:
        parts = (nvidia.by_distribution(use.distribution) for use in self.uses)
        return self.entry.closure(part.name for part in parts if part)

    def only(self, components: Iterable[pins.Component]) -> Demand:
        names = {component.distribution for component in components}
        return dataclasses.replace(self, uses=tuple(use for use in self.uses if use.distribution in names))

    def installs(self, requirements: Iterable[str]) -> Installs:
        return Installs(requirements, self.machine, self.table)

    def holds(self, installs: Installs) -> bool:
        """Whether there is an install, and every one loads."""
        return bool(installs.find()) and not gaps.find(installs, self.uses)


def toolkit_pin(demand: Demand) -> list[str] | None:
    """The pins table's requirements, with the lowest floors that hold; None if no floor does."""
    entry, pin = demand.entry, []
    if governed := [each for each in demand.components if each.specifier is None]:
        names, part = [each.name for each in governed], demand.only(governed)
        releases = demand.installs(entry.requirements(names)).admitted(pins.TOOLKIT)
        floor = None
        for release in reversed(releases):
            if not part.holds(demand.installs(entry.requirements(names, f"=={release.version}"))):
                break
            floor = release
        if floor is None:
            return None
        pin = entry.requirements(names, None if floor is releases[0] else _from(floor))
    for component in (each for each in demand.components if each.specifier):
        installs = demand.installs(entry.requirements([component.name]))
        if (found := spans(installs, demand.only([component]).uses)) is None:
            return None
        span = found[component.distribution]
        whole = tuple(span) == installs.admitted(component.distribution)
        pin.append(component.distribution + (str(component.specifier) if whole else _both(span, installs)))
    return pin


def component_pin(demand: Demand, around: Mapping[str, str] | None = None) -> list[str] | None:
    """Bounds on each wheel that hold, and leave `cuda-toolkit` free; None if there are none.

    They admit the versions in `around`, or else the newest that load. They reach below the oldest release
    that the pins table admits only where `around` does.
    """
    components = demand.components
    installs = demand.installs([*demand.within, *(c.distribution + (c.specifier or "") for c in components)])
    fixed = [installs.table.get(name, {}).get(version) for name, version in (around or {}).items()]
    oldest = demand.installs(demand.entry.requirements(each.name for each in components)).find(oldest=True)
    uses = (*demand.uses, *gaps.plain_uses(components))
    found = spans(
        installs, uses, [r for r in fixed if r and r.distribution in installs.distributions], oldest
    )
    return [name + _both(found[name], installs) for name in sorted(found)] if found else None


def tightened(installs: Installs, uses: Collection[Use]) -> list[str] | None:
    """The bounds to add so that all of `installs` hold; None if none of them does."""
    if (found := spans(installs, uses)) is None:
        return None
    added = []
    for name, span in sorted(found.items()):
        admitted = installs.admitted(name)
        floor = [f">={span[0].version}"] * (span[0] is not admitted[0])
        cap = [f"<={span[-1].version}"] * (span[-1] is not admitted[-1])
        if floor or cap:
            added.append(name + ",".join(floor + cap))
    return added


def spans(
    installs: Installs, uses: Collection[Use], around: Sequence[Release] = (), lowest: Install | None = None
) -> Spans | None:
    """For each loaded distribution, a run of releases that all load with all of the others' runs.

    The runs grow from the newest install that loads, first up and then down, but not below `lowest`.
    """
    names = gaps.loaded(installs, uses)
    serves = _serving(uses)
    if (start := newest_to_load(installs, uses, around)) is None:
        return None
    found = {release.distribution: [release] for release in start if release.distribution in names}

    def fits(release: Release) -> bool:
        others = (each for name, span in found.items() if name != release.distribution for each in span)
        return serves(release) and all(_meet(release, each) for each in others)

    for upward in (True, False):
        for name in names:
            admitted, span = installs.admitted(name), found[name]
            floor = Version(lowest[name].version if lowest and name in lowest else "0")
            above, below = admitted[admitted.index(span[-1]) + 1 :], admitted[: admitted.index(span[0])]
            for release in above if upward else reversed(below):
                if not fits(release) or (not upward and Version(release.version) < floor):
                    break
                span.insert(len(span) if upward else 0, release)
    return found


def newest_to_load(
    installs: Installs, uses: Collection[Use], around: Sequence[Release]
) -> list[Release] | None:
    """The releases in `around`, and with them the newest of the other loaded distributions that fit."""
    return _first_to_load(installs, gaps.loaded(installs, uses)[::-1], _serving(uses), list(around))


def _serving(uses: Collection[Use]) -> Callable[[Release], bool]:
    return functools.cache(
        lambda r: not any(use.gap(r) for use in uses if use.distribution == r.distribution)
    )


def _first_to_load(
    installs: Installs, names: Sequence[str], serves: Callable[[Release], bool], chosen: list[Release]
) -> list[Release] | None:
    if not all(map(serves, chosen)) or not all(_meet(a, b) for a in chosen for b in chosen):
        return None
    if not installs.find(*chosen):
        return None
    left = [name for name in names if all(name != each.distribution for each in chosen)]
    if not left:
        return chosen
    options = {name: [r for r in installs.admitted(name) if serves(r)] for name in left}
    if not all(any(all(_meet(r, each) for each in chosen) for r in options[name]) for name in left):
        return None
    attempts = (_first_to_load(installs, names, serves, [*chosen, r]) for r in reversed(options[left[0]]))
    return next(filter(None, attempts), None)


@functools.cache
def _meet(first: Release, second: Release) -> bool:
    """Whether each has all that the other needs of it."""
    return not any(
        use.gap(provider)
        for requester, provider in ((first, second), (second, first))
        for use in gaps.uses_of(requester)
        if use.distribution == provider.distribution
    )


def _from(floor: Release) -> str:
    return f">={floor.version},<{Version(floor.version).major + 1}"


def _both(span: Sequence[Release], installs: Installs) -> str:
    """The specifier of a run. One that reaches the newest release stays open to later ones."""
    later = SpecifierSet(f">{span[-1].version},{_from(span[0])}")
    if any(later.contains(each.version) for each in installs.admitted(span[0].distribution)):
        return f">={span[0].version},<={span[-1].version}"
    return _from(span[0])


def oldest_first(releases: Iterable[Release]) -> list[Release]:
    return sorted(releases, key=lambda release: Version(release.version))
