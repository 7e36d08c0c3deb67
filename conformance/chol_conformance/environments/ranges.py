"""The releases from one to another, of CUDA or of a package."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from chol.errors import InputError
from chol_conformance.environments.installer import Installer
from chol_conformance.environments.libraries import CudaLibraries
from chol_conformance.environments.pythons import Python
from chol_conformance.run.watch import waiting
from chol_wheels import releases


def of_cuda(ends: Sequence[str]) -> list[CudaLibraries]:
    old, new = _ends(*map(releases.resolve, ends))
    between = [version for version in map(Version, releases.available()) if old < version < new]
    return [CudaLibraries.of_release(str(each)) for each in (old, *between, new)]


def of_package(
    name: str, ends: Sequence[str], companions: Sequence[str], installer: Installer
) -> list[Python]:
    try:
        package = Requirement(name)
    except InvalidRequirement:
        package = None
    if package is None or package.specifier or package.url or package.marker:
        raise InputError(f"{name!r} is neither `cuda` nor a package's name, such as 'mlx[cpu]'.")
    old, new = _ends(*ends)
    with waiting(f"Listing the releases of {package.name}"):
        versions = (old, *installer.releases(package.name, old, new), new)
    return [Python.of_requirement(f"{package}=={version}", companions) for version in versions]


def _ends(*names: str) -> tuple[Version, Version]:
    try:
        old, new = sorted(map(Version, names))
    except InvalidVersion:
        raise InputError(
            f"OLD and NEW must be versions, such as 0.32.1, not {' and '.join(names)}."
        ) from None
    if old == new:
        raise InputError(f"OLD and NEW are both {old}. Give two releases.")
    return old, new
