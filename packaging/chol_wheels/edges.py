"""Do the symbols meet on every install that a family's requirements admit, and which floors would mend it?

The answers come from the table of symbols. A report shows them at the edges of the range: everything newest,
everything oldest, each library oldest with the rest newest, and any other install that breaks differently.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol_wheels import demands, nvidia
from chol_wheels.family import Family
from chol_wheels.findings import Finding, Kind
from chol_wheels.index import Index, Versions
from chol_wheels.symbols import bounds, gaps
from chol_wheels.symbols.bounds import Demand
from chol_wheels.symbols.gaps import Gap
from chol_wheels.symbols.installs import Install, Installs


@dataclass(frozen=True, slots=True)
class Break:
    """A library of the distribution `provider` that lacks `symbols`, or with no symbols is not there."""

    provider: str
    message: str
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Edge:
    """One install that the requirements admit, and what breaks in it."""

    name: str
    versions: Versions
    breaks: tuple[Break, ...]


@dataclass(frozen=True, slots=True)
class Proposal:
    """A change of requirements after which every admitted install loads. `alternative` may replace `add`."""

    add: tuple[str, ...]
    remove: tuple[str, ...] = ()
    alternative: tuple[str, ...] = ()

    def __str__(self) -> str:
        instead = f" in place of {' and '.join(self.remove)}" if self.remove else " as well"
        text = f"Require {' and '.join(self.add)}{instead}; with that, every admitted install loads."
        text += f" So it does with {' and '.join(self.alternative)} instead." if self.alternative else ""
        held = any(each.startswith(pins.TOOLKIT) for each in (*self.add, *self.alternative))
        return f"{text} {pins.CAUTION}" if held else text


@dataclass(frozen=True, slots=True)
class Survey:
    """What `--range` found. `releases` are all the admitted versions of each distribution that it checked."""

    edges: tuple[Edge, ...] = ()
    proposal: Proposal | None = None
    findings: tuple[Finding, ...] = ()
    releases: dict[str, list[str]] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        if self.releases:
            yield "Checked every admitted combination of"
        for name, versions in self.releases.items():
            span = (
                f"{versions[0]} to {versions[-1]} ({len(versions)} releases)" if versions[1:] else versions[0]
            )
            yield f"  {name} {span}"
        for edge in self.edges:
            # The first edge is the newest of everything; the others are told by how they differ from it.
            newest = self.edges[0]
            pairs = [p for p in edge.versions.items() if edge is newest or p not in newest.versions.items()]
            pinned = " ".join(f"{name}=={version}" for name, version in pairs)
            yield f"  {'BREAKS' if edge.breaks else 'holds '}  {edge.name}: {pinned}"


def floors(family: Family) -> list[Finding]:
    """The admitted releases that lack what the family's own binaries link. It needs no network."""
    demand = demands.of(family, opened=False)
    installs = Installs(family.requirements, family.machine)
    found = list(gaps.own(installs, demand.uses))
    return _findings(family, found, propose(demand, installs)) if found else []


def pin(family: Family, major: int, names: Iterable[str]) -> list[str]:
    """The pins table's requirements for the named components, with floors for the family's symbols."""
    entry, names = pins.for_major(major), list(names)
    return bounds.toolkit_pin(demands.of(family, entry, names)) or entry.requirements(names)


def survey(family: Family, index: Index) -> Survey:
    """Check every install that the family admits and, if one breaks, look for a pin that holds."""
    demand = demands.of(family)
    declared = {part.component for part in nvidia.declared(family.requirements)}
    if not declared & set(demand.components):
        return Survey()
    requirements = [str(each) for each in family.requirements]
    if (newest := index.resolve(requirements)) is None:
        message = f"no set of {family.machine} wheels meets {', '.join(requirements)}."
        fix = f"Take the requirements from `chol-wheels pins --cuda {demand.entry.major}`."
        return Survey(findings=(Finding(Kind.UNSATISFIABLE, family.names, message, fix),))
    demand = dataclasses.replace(demand, table=index.table_with(newest))
    installs = demand.installs(requirements)
    names = gaps.loaded(installs, demand.uses)
    found = gaps.find(installs, demand.uses)
    proposal = propose(demand, installs) if found else None
    return Survey(
        tuple(_edges(installs, names, found)) if names else (),
        proposal,
        tuple(_findings(family, found, proposal)),
        {name: [release.version for release in installs.admitted(name)] for name in names},
    )


def propose(demand: Demand, installs: Installs) -> Proposal | None:
    """The lowest floors that hold. The wheel's own requirements go only if they shut out all that holds."""
    found = gaps.find(installs, demand.uses)
    loaded = gaps.loaded(installs, demand.uses)
    demand = demand.only(each for each in demand.components if each.distribution in loaded)
    at_fault = {gap.provider.distribution for gap in found}
    held = pins.TOOLKIT in installs.distributions
    governed = any(each.specifier is None and each.distribution in at_fault for each in demand.components)
    # Where NVIDIA's libraries break one another, floors shut out old releases that the toolkit would keep.
    # But it holds back PyTorch, so it comes first only for a wheel that has it already.
    mutual = any(gap.use.source for gap in found)
    toolkit = bounds.toolkit_pin(demand) if governed and (held or mutual) else None
    for names in ((), at_fault, {*at_fault, pins.TOOLKIT}, {*loaded, pins.TOOLKIT}):
        removed = [each for each in installs.requirements if canonicalize_name(each.name) in names]
        loosened = installs.changed(map(_unbounded, removed), map(str, removed))
        by_toolkit = toolkit and _needed(demand, loosened, toolkit, at_fault)
        by_wheel = None if held and governed and by_toolkit else bounds.tightened(loosened, demand.uses)
        # Each is checked as the original was, and with nothing in place of what it removes.
        options = [_with_removed(each, removed) for each in (by_wheel, by_toolkit) if each is not None]
        checked = [o for o in options if o and demand.holds(installs.changed(o, map(str, removed)))]
        if checked:
            return Proposal(tuple(checked[0]), tuple(map(str, removed)), tuple(*checked[1:]))
    return None


def _needed(demand: Demand, installs: Installs, toolkit: list[str], at_fault: set[str]) -> list[str] | None:
    """A toolkit pin, less the components released apart from it that are not at fault; None if it fails."""
    kept = [each for each in toolkit if Requirement(each).name in {pins.TOOLKIT, *at_fault}]
    return kept if demand.holds(installs.changed(kept)) else None


def _unbounded(requirement: Requirement) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{canonicalize_name(requirement.name)}{extras}"


def _with_removed(add: list[str], removed: Sequence[Requirement]) -> list[str]:
    """`add`, and with no bounds whatever is removed that it does not install again."""
    again = nvidia.declared(map(Requirement, add))
    majors = {part.major for part in again}
    lost = (each for each in removed if not nvidia.declared([each]) <= again)
    return [*add, *(_unbounded(each) for each in lost if majors or not nvidia.is_toolkit(each))]


def _worst(found: Iterable[Gap]) -> list[tuple[Gap, list[Gap]]]:
    """For each binary and distribution that it needs: the widest gap between them, and all of them."""
    groups: dict[tuple[str, str], list[Gap]] = {}
    for gap in found:
        groups.setdefault((gap.use.binary, gap.use.distribution), []).append(gap)
    return [(max(group, key=lambda gap: len(gap.symbols)), group) for group in groups.values()]


def _findings(family: Family, found: Sequence[Gap], proposal: Proposal | None) -> list[Finding]:
    fix = str(proposal or "No release was found that has all of it. Build against one that has wheels.")
    findings = []
    for gap, group in _worst(found):
        message, providers = str(gap), bounds.oldest_first({each.provider for each in group})
        if providers[1:]:
            under = f", under some {gap.use.source.distribution}" if gap.use.source else ""
            span = f"from {providers[0].version} to {providers[-1].version}"
            message += f" {len(providers)} admitted releases fall short{under}, {span}."
        kind = Kind.MISSING_SYMBOL if gap.symbols else Kind.UNRESOLVED
        findings.append(Finding(kind, family.names, message, fix, symbols=gap.symbols))
    return findings


def _edges(installs: Installs, names: Sequence[str], found: Sequence[Gap]) -> Iterator[Edge]:
    def breaks(install: Install) -> list[Gap]:
        return [gap for gap in found if {gap.provider, gap.use.source} <= {*install.values(), None}]

    candidates = {"all newest": installs.find(), "all oldest": installs.find(oldest=True)}
    for name in names:
        candidates[f"oldest {_short(name)}, the rest newest"] = installs.find(installs.admitted(name)[0])
    for gap, _ in _worst(found):
        if not any(gap in breaks(install) for install in candidates.values() if install):
            pair = [release for release in (gap.use.source, gap.provider) if release]
            label = " over ".join(f"{_short(each.distribution)} {each.version}" for each in pair)
            candidates[label] = installs.find(*pair)
    seen = []
    for label, install in candidates.items():
        if install and (versions := {n: install[n].version for n in names if n in install}) not in seen:
            seen.append(versions)
            broken = (Break(gap.use.distribution, str(gap), gap.symbols) for gap in breaks(install))
            yield Edge(label, versions, tuple(broken))


def _short(distribution: str) -> str:
    part = nvidia.by_distribution(distribution)
    return part.name if part else distribution
