"""The install command that mends an environment whose NVIDIA libraries do not fit each other."""

from __future__ import annotations

from collections.abc import Mapping

from packaging.utils import canonicalize_name
from packaging.version import Version

from chol.cuda import pins
from chol_wheels import nvidia
from chol_wheels.installation import Installation, Package


def realign(installation: Installation, requester: Package, provider: Package) -> str:
    """How to give `requester` the symbols that `provider` lacks, by moving to one release's libraries."""
    part = nvidia.by_distribution(provider.name)
    assert part is not None
    installed = {
        each.name: package
        for each in nvidia.parts()
        if each.major == part.major and (package := installation.packages.get(each.component.distribution))
    }
    # Newest first, so that ties go to the newest.
    releases = [
        parts
        for name, parts in reversed([*pins.releases().items()])
        if pins.is_version(name, str(part.major))
    ]
    asking = nvidia.by_distribution(requester.name)
    if asking and asking.name in releases[0]:
        # Any release mends one NVIDIA library's need of another. The requester's own changes the least.
        own = [parts for parts in releases if parts[asking.name] == requester.version]
        candidates = own + releases if own else []
    elif part.name in releases[0]:
        candidates = [parts for parts in releases if Version(parts[part.name]) > Version(provider.version)]
    else:
        candidates = []
    if not candidates:
        return installation.command("install", ["--upgrade", provider.name])
    moves = [_moves(installed, parts) for parts in candidates]
    # The first that other packages' pins allow, if any is.
    best = next((move for move in moves if move and not _objections(installation, move)), moves[0])
    command = installation.command("install", [f"{name}=={version}" for name, version in best.items()])
    if objections := _objections(installation, best):
        return f"{command}  # overrides the pins of {', '.join(objections)}"
    return command


def _moves(installed: Mapping[str, Package], release: Mapping[str, str]) -> dict[str, str]:
    return {
        installed[name].name: version
        for name, version in release.items()
        if name in installed and installed[name].version != version
    }


def _objections(installation: Installation, moves: Mapping[str, str]) -> list[str]:
    objectors = {
        package.name
        for package, requirement in installation.in_force()
        if (version := moves.get(canonicalize_name(requirement.name)))
        and not requirement.specifier.contains(version)
    }
    return sorted(objectors)
