"""The sets of NVIDIA's wheels that some requirements admit, found in the table with no package index."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol_wheels.symbols.table import Release, Table, shipped

Install = dict[str, Release]
_Choices = Mapping[str, tuple[Release, ...]]
_Step = tuple[str, str]  # a distribution with one of its extras, or with "" for itself


class Installs:
    """Every install of the table's distributions that meets `requirements` on Linux.

    Markers are not judged, and a requirement of a distribution outside the table is passed over.
    """

    def __init__(
        self, requirements: Iterable[Requirement | str], machine: str = "x86_64", table: Table | None = None
    ) -> None:
        self.machine, self.table = machine, table or shipped()
        parsed = (Requirement(each) if isinstance(each, str) else each for each in requirements)
        # The toolkit settles the most, so choosing it first leaves little to backtrack over.
        self.requirements = sorted(
            (each for each in parsed if canonicalize_name(each.name) in self.table),
            key=lambda each: canonicalize_name(each.name) != pins.TOOLKIT,
        )
        self.admitted = functools.cache(self._admitted)
        self._matching = functools.cache(self._match)
        self._choices = self._narrow({}, self.requirements)

    def changed(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> Installs:
        removed = set(map(Requirement, remove))
        kept = [each for each in self.requirements if each not in removed]
        return Installs([*kept, *add], self.machine, self.table)

    def find(self, *pinned: Release, oldest: bool = False) -> Install | None:
        """The newest or oldest install that has the `pinned` releases; None if there is none."""
        if self._choices is None:
            return None
        choices = dict(self._choices)
        for release in pinned:
            if release not in choices.get(release.distribution, (release,)):
                return None
            choices[release.distribution] = (release,)
        steps = (*_steps(self.requirements), *((release.distribution, "") for release in pinned))
        return self._search(choices, steps, frozenset(), oldest)

    @functools.cached_property
    def distributions(self) -> frozenset[str]:
        """Those that the newest or the oldest install has."""
        return frozenset({*(self.find() or ()), *(self.find(oldest=True) or ())})

    def _admitted(self, distribution: str) -> tuple[Release, ...]:
        """The releases of a distribution that some install has, oldest first."""
        releases = self.table[distribution].values() if distribution in self.distributions else ()
        return tuple(each for each in releases if self.machine in each.machines and self.find(each))

    def _search(
        self, choices: _Choices, steps: tuple[_Step, ...], taken: frozenset[_Step], oldest: bool
    ) -> Install | None:
        step = next((each for each in steps if each not in taken), None)
        if step is None:
            return {name: releases[0] for name, releases in choices.items()}
        name, extra = step
        for release in choices[name] if oldest else reversed(choices[name]):
            asked = [
                each for each in requirements_of(release, self.machine, extra) if each.name in self.table
            ]
            narrowed = self._narrow({**choices, name: (release,)}, asked)
            if narrowed and (found := self._search(narrowed, steps + _steps(asked), taken | {step}, oldest)):
                return found
        return None

    def _narrow(self, choices: _Choices, requirements: Iterable[Requirement]) -> _Choices | None:
        narrowed = dict(choices)
        for requirement in requirements:
            name, matching = canonicalize_name(requirement.name), self._matching(requirement)
            narrowed[name] = tuple(each for each in narrowed.get(name, matching) if each in matching)
            if not narrowed[name]:
                return None
        return narrowed

    def _match(self, requirement: Requirement) -> dict[Release, None]:
        releases = self.table[canonicalize_name(requirement.name)].values()
        return dict.fromkeys(
            each
            for each in releases
            if self.machine in each.machines and requirement.specifier.contains(each.version)
        )


@functools.cache
def requirements_of(release: Release, machine: str, extra: str = "") -> tuple[Requirement, ...]:
    """What a release requires on Linux or, given an extra, what that adds. Names are normalised."""
    environment = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": machine}
    found = []
    for line in release.requires:
        # Parsing is slow, and the toolkit has a long line for each of dozens of extras.
        named = re.findall(r"extra *== *['\"]([^'\"]+)", line)
        if any(extra == canonicalize_name(each) for each in named or [""]):
            each = Requirement(line)
            if not each.marker or each.marker.evaluate({**environment, "extra": extra}):
                each.name, each.marker = canonicalize_name(each.name), None
                found.append(each)
    return tuple(found)


def _steps(requirements: Iterable[Requirement]) -> tuple[_Step, ...]:
    return tuple(
        (canonicalize_name(each.name), extra)
        for each in requirements
        for extra in ("", *sorted(map(canonicalize_name, each.extras)))
    )
