"""`--beside`: what installing a pin together with other packages does to them, and a pin that suits both."""

from __future__ import annotations

import argparse
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from chol.cuda import pins
from chol.errors import InputError
from chol_wheels import demands, findings, nvidia
from chol_wheels.family import Family
from chol_wheels.findings import Finding, Kind, Severity
from chol_wheels.index import Index, NotListedError, Versions
from chol_wheels.symbols import bounds, gaps, table
from chol_wheels.symbols.bounds import Demand


@dataclass(frozen=True, slots=True)
class Downgrade:
    """A package that uv takes at an older version than it would without the pin."""

    package: str
    alone: str
    together: str

    def __str__(self) -> str:
        return f"{self.package} from {self.alone} to {self.together}"


@dataclass(frozen=True, slots=True)
class Coexistence:
    """What uv makes of `requirements` with those in `beside`.

    Attributes:
        resolved: The versions of the packages named and of NVIDIA's libraries; None if nothing resolves.
        alternative: Requirements that do not hold those packages back, if these do.
    """

    beside: tuple[str, ...]
    requirements: tuple[str, ...]
    resolved: Versions | None
    downgrades: tuple[Downgrade, ...]
    alternative: tuple[str, ...]
    findings: tuple[Finding, ...]

    def lines(self) -> Iterator[str]:
        pin = " ".join(self.requirements) or "no NVIDIA requirement"
        yield f"Beside {' and '.join(self.beside)}, {pin}"
        if self.resolved is None:
            yield "  resolves to nothing"
            return
        yield f"  resolves to {' '.join(f'{name}=={version}' for name, version in self.resolved.items())}"
        yield f"  downgrades {', '.join(map(str, self.downgrades)) or 'nothing'}"


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--beside",
        action="append",
        default=[],
        type=_requirement,
        metavar="REQUIREMENT",
        help="a package that users install too, such as torch; repeatable. It needs the package index",
    )


def examine(family: Family, beside: Sequence[str], index: Index) -> Coexistence:
    """What the family's NVIDIA requirements do beside other packages."""
    demand = demands.of(family)
    required = {
        part.name for part in nvidia.declared(family.requirements) if part.major == demand.entry.major
    }
    demand = demands.of(family, demand.entry, sorted(required))
    return _Neighbours(beside, index, demand, family.names).examine(list(map(str, family.requirements)))


def choose(
    requirements: Sequence[str], demand: Demand, beside: Sequence[str], index: Index, package: str
) -> list[Coexistence]:
    """What `requirements` do beside other packages and then, if it does better, their alternative."""
    neighbours = _Neighbours(beside, index, demand, package)
    first = neighbours.examine(requirements)
    return [first, neighbours.examine(first.alternative)] if first.alternative else [first]


def _requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or requirement.marker:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a requirement by name, such as torch or 'tensorflow[and-cuda]==2.19.*'"
        )
    return text.strip()


class _Neighbours:
    def __init__(self, beside: Sequence[str], index: Index, demand: Demand, package: str) -> None:
        self.beside, self.index, self.demand, self.package = tuple(beside), index, demand, package
        self.names = [canonicalize_name(Requirement(each).name) for each in beside]
        self.label = " and ".join(beside)
        try:
            alone = index.resolve(beside)
        except NotListedError as error:
            cause = str(error).partition("\n")[2]
            raise InputError(
                f"--beside {self.label} names a package that the index lacks:\n{cause}"
            ) from None
        if alone is None:
            raise InputError(
                f"no Linux {index.machine} wheels meet --beside {self.label}, even with no pin. "
                "Check the versions, and that they exist for this Python."
            )
        self.alone = alone

    def examine(self, requirements: Sequence[str]) -> Coexistence:
        # uv favours what comes first, so this order is the worst case.
        together = self.index.resolve([*requirements, *self.beside])
        downgrades = self._downgrades(together or {})
        held = [each for each in downgrades if each.package in self.names]
        found = list(self._clashes(together)) if together and not held else []
        alternative: list[str] = []
        if together is None or held or any(each.kind is Kind.MISSING_SYMBOL for each in found):
            alternative = self._alternative(requirements)
            fix = self._fix(alternative, requirements)
            found = [dataclasses.replace(each, fix=each.fix or fix) for each in found]
            pin = " and ".join(requirements)
            if together is None:
                message = f"nothing meets both {pin} and {self.label}."
                found.insert(0, Finding(Kind.UNSATISFIABLE, self.package, message, fix))
            elif held:
                message = f"{pin} can make uv take {', '.join(map(str, held))}, with no warning."
                found.insert(0, Finding(Kind.DOWNGRADE, self.package, message, fix, Severity.WARNING))
        shown = together and {n: together[n] for n in (*self.names, *self._ours(together)) if n in together}
        return Coexistence(
            self.beside, tuple(requirements), shown, downgrades, tuple(alternative), findings.ordered(found)
        )

    def _ours(self, versions: Versions) -> list[str]:
        names = (pins.TOOLKIT, *(component.distribution for component in self.demand.components))
        return [name for name in names if name in versions]

    def _downgrades(self, together: Versions) -> tuple[Downgrade, ...]:
        return tuple(
            Downgrade(name, self.alone[name], together[name])
            for name in dict.fromkeys([*self.names, *together])
            if name in self.alone and name in together and Version(together[name]) < Version(self.alone[name])
        )

    def _alternative(self, requirements: Sequence[str]) -> list[str]:
        """Bounds around the versions that the neighbours take alone, if uv confirms that they suit them."""
        pin = bounds.component_pin(self.demand, self.alone) or []
        # uv may settle on the newest of a wheel first, and then look for a neighbour that allows it.
        # Stopping at the neighbour's version prevents that, but will not suit its next release.
        capped = [
            f"{each.partition(',')[0]},<={self.alone[name]}"
            if (name := Requirement(each).name) in self.alone
            else each
            for each in pin
        ]
        for option in (each for each in (pin, capped) if each and each != list(requirements)):
            together = self.index.resolve([*option, *self.beside])
            if together and not any(each.package in self.names for each in self._downgrades(together)):
                return [] if findings.exit_code(self._clashes(together)) else option
        return []

    def _fix(self, alternative: Sequence[str], requirements: Sequence[str]) -> str:
        if alternative:
            # A toolkit requirement may also install what the table does not cover, such as nvcc.
            extras = {extra for each in map(Requirement, requirements) for extra in each.extras}
            rest = sorted(extras - set(self.demand.entry.components))
            more = f" Require the wheels of {', '.join(rest)} by their own names." if rest else ""
            return f"Require {' and '.join(alternative)} instead; every install that they admit loads.{more}"
        theirs = {part.major for name in self.alone if (part := nvidia.by_distribution(name))}
        if theirs and self.demand.entry.major not in theirs:
            return f"Build for CUDA {max(theirs)}, which {self.label} uses."
        taken = ", ".join(f"{name} {self.alone[name]}" for name in self._ours(self.alone))
        return f"No bounds were found that suit {self.label}. Build against what it takes: {taken}."

    def _clashes(self, together: Versions) -> Iterator[Finding]:
        """Why the resolved libraries may not load. A gap's fix is left for the caller to fill in."""
        known = self.demand.table or table.shipped()
        releases = [release for n, v in together.items() if (release := known.get(n, {}).get(v))]
        ours = [each for each in releases if each.distribution in self._ours(together)]
        uses = [*self.demand.uses, *(use for each in ours for use in gaps.uses_of(each))]
        for use, release in itertools.product(uses, ours):
            if use.distribution == release.distribution and (gap := use.gap(release)):
                message = f"beside {self.label}, {gap}"
                yield Finding(Kind.MISSING_SYMBOL, self.package, message, "", symbols=gap.symbols)
        major = self.demand.entry.major
        others = {
            r: p.major for r in releases if (p := nvidia.by_distribution(r.distribution)) and p.major != major
        }
        if others and ours:
            yield self._two_majors(ours, list(others), max(others.values()), uses)

    def _two_majors(
        self, ours: list[table.Release], theirs: list[table.Release], major: int, uses: list[gaps.Use]
    ) -> Finding:
        message = f"{self.label} brings CUDA {major}'s libraries, so a process may hold two sets."
        severity = Severity.WARNING
        uses = [*uses, *(use for each in theirs for use in gaps.uses_of(each))]
        for first, second in itertools.product(ours, theirs):
            if files := sorted(set(first.files) & set(second.files)):
                message += f" {first} and {second} both install {files[0]}, so one overwrites the other."
                severity = Severity.ERROR
            elif sonames := sorted(first.libraries.keys() & second.libraries.keys()):
                message += f" Both sets have {sonames[0]}, and the first one loaded serves both"
                lacking = (use.gap(each) for use in uses if use.soname in sonames for each in (first, second))
                if gap := next(filter(None, lacking), None):
                    message, severity = f"{message}: {gap}", Severity.ERROR
                else:
                    message += "; either has the symbols that the table knows to be needed."
        fix = f"Offer those users a wheel built for CUDA {major}."
        return Finding(Kind.MIXED_MAJORS, self.package, message, fix, severity)
