"""The install command that mends an environment whose NVIDIA libraries do not fit each other."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from chol.cuda import pins
from chol_wheels import nvidia
from chol_wheels.installation import Installation, Package
from chol_wheels.symbols import bounds, gaps, table
from chol_wheels.symbols.gaps import Use
from chol_wheels.symbols.installs import Installs
from chol_wheels.symbols.table import Release


def realign(
    installation: Installation, requester: Package, provider: Package, symbols: Iterable[str] = ()
) -> str:
    """How to give `requester` the `symbols` that `provider` lacks."""
    part = nvidia.by_distribution(provider.name)
    assert part is not None
    uses = []
    if not nvidia.by_distribution(requester.name):  # what NVIDIA's own libraries need is in the table
        releases = table.shipped()[provider.name].values()
        for soname in part.component.sonames:
            known = (each.libraries[soname].exports for each in releases if soname in each.libraries)
            uses.append(
                Use(requester.name, provider.name, soname, frozenset(symbols) & frozenset().union(*known))
            )
    # Failing the table, the symbols or the installed releases are newer than it is.
    return _mend(installation, [part], uses, [requester.name]) or installation.command(
        "install", ["--upgrade", provider.name]
    )


def add(installation: Installation, parts: Sequence[nvidia.Part]) -> str:
    """How to install components at versions that fit those that are there."""
    names = [part.component.distribution + (part.component.specifier or "") for part in parts]
    return _mend(installation, parts, [], []) or installation.command("install", names)


def _mend(
    installation: Installation, parts: Sequence[nvidia.Part], uses: Sequence[Use], dearest: Collection[str]
) -> str | None:
    """The command that makes the libraries load, within other packages' pins if it can. It moves few."""
    major, known = parts[0].major, table.shipped()
    present = [
        p for p in nvidia.parts() if p.major == major and p.component.distribution in installation.packages
    ]
    components = list(dict.fromkeys(part.component for part in (*present, *parts)))
    versions = {name: package.version for name, package in installation.packages.items()}
    installed = [
        known[c.distribution].get(versions[c.distribution]) for c in components if c.distribution in versions
    ]
    if None in installed:
        return None
    # Beside those asked for, only the libraries that link others can be upset by a move.
    roots = [p.component for p in present if any(map(gaps.uses_of, known[p.component.distribution].values()))]
    wanted = [*uses, *gaps.plain_uses([*(part.component for part in parts), *roots])]
    pinned = [(owner, each) for owner, each in installation.in_force() if nvidia.by_distribution(each.name)]
    names = [component.distribution for component in components]
    for kept in ([each for _, each in pinned if canonicalize_name(each.name) in names], []):
        installs = Installs([*names, *kept])
        stay = sorted(filter(None, installed), key=lambda release: release.distribution not in dearest)
        if chosen := _fewest_moves(installs, wanted, stay):
            moves = {r.distribution: r.version for r in chosen if versions.get(r.distribution) != r.version}
            if not moves:
                return None
            command = installation.command(
                "install", [f"{name}=={version}" for name, version in moves.items()]
            )
            objectors = ", ".join(sorted(set(_objections(pinned, moves))))
            return f"{command}  # overrides the pins of {objectors}" if objectors else command
    return None


def _fewest_moves(
    installs: Installs, uses: Sequence[Use], installed: Sequence[Release]
) -> list[Release] | None:
    """A set of releases that loads, keeping each installed one in turn if that still leaves one."""
    kept: list[Release] = []

    def keep(releases: Iterable[Release]) -> None:
        for release in releases:
            settled = any(each.distribution == release.distribution for each in kept)
            if not settled and bounds.newest_to_load(installs, uses, [*kept, release]):
                kept.append(release)

    keep(installed)
    # What has to move goes, if it can, to the version that NVIDIA released with one that stays.
    moving = gaps.loaded(installs, uses)
    keep([each for release in kept for each in _released_with(release) if each.distribution in moving])
    return bounds.newest_to_load(installs, uses, kept)


def _released_with(release: Release) -> Iterator[Release]:
    part = nvidia.by_distribution(release.distribution)
    assert part is not None
    for row in reversed(list(pins.releases().values())):
        if row.get(part.name) == release.version:
            for name, version in row.items():
                distribution = nvidia.Part(part.major, name).component.distribution
                yield from filter(None, [table.shipped()[distribution].get(version)])


def _objections(pinned: Iterable[tuple[Package, Requirement]], moves: dict[str, str]) -> Iterator[str]:
    for package, requirement in pinned:
        version = moves.get(canonicalize_name(requirement.name))
        if version and not requirement.specifier.contains(version):
            yield package.name
