"""Which NVIDIA wheels make up a CUDA release."""

from __future__ import annotations

import re

from packaging.version import Version

from chol.cuda import pins
from chol.errors import InputError


def available() -> list[str]:
    """The known CUDA releases, oldest first."""
    return list(pins.releases())


def resolve(release: str) -> str:
    """The release that a name stands for: "12.6" is its last patch release, "12.6.3".

    A release that is newer than every known one of its major version is taken at its word.
    """
    name = re.sub(r"^(\d+\.\d+\.\d+)\.0$", r"\1", release)
    if known := [each for each in available() if pins.is_version(each, name)]:
        return known[-1]
    if re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", name):
        siblings = [each for each in map(Version, available()) if each.major == Version(name).major]
        if siblings and Version(name) > siblings[-1]:
            return name
    raise InputError(
        f"{release!r} is not a CUDA release with NVIDIA wheels; choose from {', '.join(available())}"
    )


def components(release: str) -> dict[str, str]:
    """The versions of cuSOLVER, cuBLAS, cuSPARSE and nvJitLink in a release; none for an unknown one."""
    return dict(pins.releases().get(resolve(release), {}))


def requirements(release: str) -> list[str]:
    """Requirements that install cuSOLVER and the libraries it needs exactly as a release shipped them."""
    version = Version(resolve(release))
    entry = pins.for_major(version.major)
    shipped = components(release)
    if shipped and shipped != pins.toolkit_components(str(version)):
        return [f"{entry.components[name].distribution}=={exact}" for name, exact in shipped.items()]
    # Newer `cuda-toolkit` releases give nvJitLink only a floor, which would admit any later one.
    nvjitlink = shipped.get("nvjitlink", f"{version.major}.{version.minor}.*")
    return [
        *entry.requirements(["cusolver"], toolkit=f"=={version}"),
        f"{entry.components['nvjitlink'].distribution}=={nvjitlink}",
    ]
