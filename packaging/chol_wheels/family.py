"""Wheels that install together, laid out as they would lie in one environment."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement

from chol.errors import InputError
from chol_wheels import archive, nvidia
from chol_wheels.elf import Binary


@dataclass(frozen=True, slots=True)
class Family:
    """Unpacked wheels, and what they hold and require between them.

    Attributes:
        wheels: The members.
        machine: Their architecture.
        binaries: Every binary, by its installed path.
        owners: The wheel of each of those paths.
        requirements: The NVIDIA requirements in force on Linux, with no markers.
    """

    wheels: tuple[archive.Wheel, ...]
    machine: str
    binaries: dict[str, Binary]
    owners: dict[str, archive.Wheel]
    requirements: tuple[Requirement, ...]

    @property
    def names(self) -> str:
        """The members that hold binaries."""
        return ", ".join(wheel.name for wheel in self.wheels if wheel.binaries)


def shown(path: str) -> str:
    """An installed path as a user knows it: relative to site-packages."""
    return path.removeprefix(f"{archive.SITE}/").removeprefix(f"{archive.PREFIX}/")


def gather(paths: Sequence[Path], folder: Path, extras: Collection[str] = ()) -> Family:
    """Unpack wheels below `folder`."""
    wheels = tuple(archive.unpack(path, folder / str(index)) for index, path in enumerate(paths))
    names = [wheel.name for wheel in wheels]
    machines = sorted({wheel.machine for wheel in wheels if wheel.machine})
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"two wheels of {repeated[0]} cannot be installed together; audit them one by one")
    if len(machines) > 1:
        raise InputError(
            f"wheels for {' and '.join(machines)} cannot be installed together; audit them apart"
        )
    machine = machines[0] if machines else "x86_64"
    members = [(archive.installed_path(name), wheel, name) for wheel in wheels for name in wheel.binaries]
    return Family(
        wheels,
        machine,
        binaries={path: wheel.binaries[name] for path, wheel, name in members},
        owners={path: wheel for path, wheel, _ in members},
        requirements=tuple(each for wheel in wheels for each in in_force(wheel, machine, extras)),
    )


def in_force(wheel: archive.Wheel, machine: str, extras: Collection[str] = ()) -> Iterator[Requirement]:
    """The wheel's NVIDIA requirements that apply where it installs, stripped of their markers."""
    environment = {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": machine,
    }
    for tag in wheel.tags:
        if match := re.fullmatch(r"cp3(\d+)t?", tag.abi):
            environment |= {"python_version": f"3.{match[1]}", "python_full_version": f"3.{match[1]}.0"}
    for requirement in filter(nvidia.is_nvidia, wheel.requirements):
        try:
            marker = requirement.marker
            applies = not marker or any(marker.evaluate({**environment, "extra": e}) for e in ("", *extras))
        except (UndefinedComparison, UndefinedEnvironmentName) as error:
            raise InputError(
                f"{wheel.path} has a marker that cannot be judged, in {requirement}: {error}"
            ) from None
        if applies:
            named = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            yield Requirement(f"{requirement.name}{named}{requirement.specifier}")
