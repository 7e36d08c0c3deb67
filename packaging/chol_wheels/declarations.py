"""The requirements that `repair` gives a wheel, and the edit of its metadata."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol.errors import InputError
from chol_wheels import archive, beside, demands, family, nvidia
from chol_wheels.beside import Coexistence
from chol_wheels.findings import Finding, Kind, Severity
from chol_wheels.index import Index
from chol_wheels.symbols import bounds, gaps
from chol_wheels.symbols.bounds import Demand

_HEADERS_END = re.compile(rb"\r?\n\r?\n|\r?\n\Z|\Z")
_REQUIRES = re.compile(
    rb"^(Requires-Dist:\s*)(.*(?:\n[ \t].*)*?)(?=\r?\n(?![ \t])|\Z)", re.MULTILINE | re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Policy:
    """Which requirements to write: none, bounds on each wheel, or whichever suit the packages in `beside`."""

    keep: bool = False
    bounds: bool = False
    beside: Sequence[str] = ()
    index: Index | None = None


@dataclass(frozen=True, slots=True)
class Declared:
    added: tuple[str, ...] = ()
    replaced: tuple[tuple[str, str], ...] = ()
    beside: tuple[Coexistence, ...] = ()
    findings: tuple[Finding, ...] = ()


def declare(wheel: archive.Wheel, entry: pins.Pins, policy: Policy) -> Declared:
    """Make an unpacked wheel require what its binaries link."""
    binaries = {archive.installed_path(member): binary for member, binary in wheel.binaries.items()}
    demand = Demand(entry, tuple(demands.linked(binaries, entry)), wheel.machine or "")
    renamed = {} if policy.keep else {each: new for each in wheel.requirements if (new := _renamed(each))}
    wheel = dataclasses.replace(wheel, requirements=tuple(renamed.get(r, r) for r in wheel.requirements))
    added, neighbours = [], []
    found: list[Finding] = []
    for extra, components in _scopes(wheel, demand).items():
        present = [str(each) for each in _in_force(wheel, extra)]
        part = dataclasses.replace(demand.only(components), within=tuple(present))
        lacking = [] if policy.keep else _lacking(part, present, by_wheel=policy.bounds)
        if policy.beside and policy.index:
            tried = beside.choose([*present, *lacking], part, policy.beside, policy.index, wheel.name)
            if tried[1:] and lacking:
                lacking = [each for each in tried[0].alternative if str(Requirement(each)) not in present]
                tried = beside.choose([*present, *lacking], part, policy.beside, policy.index, wheel.name)
            neighbours.append(tried[0])
        _check_addable(wheel, part, present, lacking)
        added += [f'{each}; extra == "{extra}"' if extra else each for each in lacking]
        found += _shortfalls(wheel.name, part, [*present, *lacking])
    _rewrite(wheel, renamed, added)
    replaced = tuple((str(old), str(new)) for old, new in renamed.items())
    found += [finding for each in neighbours for finding in each.findings]
    return Declared(tuple(added), replaced, tuple(neighbours), tuple(found))


def _renamed(requirement: Requirement) -> Requirement | None:
    if name := nvidia.retired(requirement):
        # The retired names' versions are placeholders, and say nothing of the library's.
        return Requirement(name + (f"; {requirement.marker}" if requirement.marker else ""))
    return None


def _in_force(wheel: archive.Wheel, extra: str) -> list[Requirement]:
    return list(filter(nvidia.is_nvidia, family.in_force([wheel], wheel.machine or "", [extra])))


def _scopes(wheel: archive.Wheel, demand: Demand) -> dict[str, list[pins.Component]]:
    """The components to require under each extra, or under "" outright.

    One that the wheel has put behind extras stays behind them. One that it does not require goes where the
    others are.
    """
    markers = " ".join(str(each.marker) for each in wheel.requirements)
    extras = dict.fromkeys(["", *re.findall(r'extra == "([^"]+)"', markers)])
    linked = {use.distribution for use in demand.uses}
    required = {
        extra: linked
        & {
            p.component.distribution
            for p in nvidia.declared(_in_force(wheel, extra))
            if p.major == demand.entry.major
        }
        for extra in extras
    }
    scopes: dict[str, list[pins.Component]] = {}
    for component in (each for each in demand.components if each.distribution in linked):
        homes = [extra for extra, names in required.items() if component.distribution in names]
        homes = homes or [extra for extra, names in required.items() if names]
        for extra in homes if homes and "" not in homes else [""]:
            scopes.setdefault(extra, []).append(component)
    return scopes


def _lacking(demand: Demand, present: list[str], *, by_wheel: bool) -> list[str]:
    """A pin with the floors that the binaries need, less what the wheel's own requirements already ensure."""
    entry, own = demand.entry, list(map(Requirement, present))
    declared = {part.component for part in nvidia.declared(own)}
    if declared >= set(demand.components) and demand.holds(demand.installs(present)):
        return []
    pin = bounds.component_pin(demand) if by_wheel else bounds.toolkit_pin(demand)
    if pin is None and by_wheel:
        pin = bounds.component_pin(dataclasses.replace(demand, within=()))
    if pin is None:  # no known release has all the symbols, so there is no floor to give
        plain = Demand(entry, tuple(gaps.plain_uses(demand.components)), demand.machine)
        pin = (bounds.component_pin if by_wheel else bounds.toolkit_pin)(plain) or []
    short = {gap.provider.distribution for gap in gaps.own(demand.installs(present), demand.uses)}

    def is_covered(wanted: Requirement) -> bool:
        same = [each for each in own if canonicalize_name(each.name) == wanted.name]
        parts = nvidia.declared([wanted])
        return wanted in own or (
            not by_wheel
            and {part.major for part in nvidia.declared(same)} == {entry.major}
            and wanted.extras <= {extra for each in same for extra in each.extras}
            and not short & {part.component.distribution for part in parts}
        )

    return [text for text in pin if not is_covered(Requirement(text))]


def _check_addable(wheel: archive.Wheel, demand: Demand, present: list[str], added: list[str]) -> None:
    conflict = list(map(str, nvidia.conflict(map(Requirement, [*present, *added]))))
    # Where the wheel's own requirements name a release newer than the table, the table cannot tell.
    if not conflict and demand.installs(present).find() and not demand.installs([*present, *added]).find():
        conflict = [*present, *added]
    if added and conflict:
        fits = not demand.installs(present).distributions & {pins.TOOLKIT} and bounds.component_pin(demand)
        other = "pass --bounds, which leaves cuda-toolkit out" if fits else "pass --keep-requirements"
        raise InputError(
            f"{wheel.path.name} would not install: nothing meets {' and '.join(conflict)}. "
            f"Loosen its own requirement, or {other}."
        )


def _shortfalls(package: str, demand: Demand, requirements: list[str]) -> Iterator[Finding]:
    """For each binary, the newest admitted release that lacks what it links."""
    last = {
        (gap.use.binary, gap.use.soname): gap for gap in gaps.own(demand.installs(requirements), demand.uses)
    }
    pin = bounds.toolkit_pin(demand) if last else None
    fix = (
        f"Require {' and '.join(pin)}. {pins.CAUTION}"
        if pin
        else "Require the release that it was built against."
    )
    for gap in last.values():
        yield Finding(Kind.MISSING_SYMBOL, package, str(gap), fix, Severity.WARNING, gap.symbols)


def _rewrite(wheel: archive.Wheel, renamed: dict[Requirement, Requirement], added: Sequence[str]) -> None:
    """Change and add header lines, and leave every other byte, the description included, as it is."""
    if not renamed and not added:
        return
    content = wheel.metadata.read_bytes()
    blank = _HEADERS_END.search(content)
    assert blank is not None

    def rename(header: re.Match[bytes]) -> bytes:
        new = renamed.get(Requirement(" ".join(header[2].decode(errors="replace").split())))
        return header[1] + str(new).encode() if new else header[0]

    headers = _REQUIRES.sub(rename, content[: blank.start()])
    lines = "".join(f"\nRequires-Dist: {each}" for each in added).encode()
    wheel.metadata.write_bytes(headers + lines + (content[blank.start() :] or b"\n"))
