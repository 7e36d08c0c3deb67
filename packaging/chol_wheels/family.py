"""Wheels that install together, laid out as they would lie in one environment."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from chol.errors import InputError
from chol_wheels import archive, linker, nvidia
from chol_wheels.elf import Binary

_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
_WINDOWS = {
    "os_name": "nt",
    "sys_platform": "win32",
    "platform_system": "Windows",
    "platform_machine": "AMD64",
}


@dataclass(frozen=True, slots=True)
class Family:
    """Unpacked wheels, and what they hold and require between them.

    Attributes:
        wheels: The members.
        machine: Their architecture.
        binaries: Every binary, by its installed path.
        owners: The wheel of each of those paths.
        requirements: The NVIDIA requirements in force on their platform, with no markers.
        others: The other requirements in force.
        extras: The extras that the user asked for.
        files: Every member, unpacked, by its installed path.
    """

    wheels: tuple[archive.Wheel, ...]
    machine: str
    binaries: dict[str, Binary]
    owners: dict[str, archive.Wheel]
    requirements: tuple[Requirement, ...]
    others: tuple[Requirement, ...]
    extras: tuple[str, ...] = ()
    files: dict[str, Path] = dataclasses.field(default_factory=dict)

    @property
    def windows(self) -> bool:
        return any(wheel.windows for wheel in self.wheels)

    def owner(self, path: str) -> archive.Wheel:
        """The wheel of any installed file."""
        return next(wheel for wheel in self.wheels if self.files[path].is_relative_to(wheel.folder))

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
    if machines and any(wheel.windows for wheel in wheels):
        raise InputError("wheels for Linux and Windows cannot be installed together; audit them apart")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"two wheels of {repeated[0]} cannot be installed together; audit them one by one")
    if len(machines) > 1:
        raise InputError(
            f"wheels for {' and '.join(machines)} cannot be installed together; audit them apart"
        )
    machine = machines[0] if machines else "x86_64"
    for wheel in wheels:
        tagged = wheel.machine or wheel.windows
        if tagged and wheel.binaries and all(b.is_foreign(machine) for b in wheel.binaries.values()):
            raise InputError(
                f"{wheel.path} is tagged for {machine}, and none of its binaries is built for it"
            )
    members = [(archive.installed_path(name), wheel, name) for wheel in wheels for name in wheel.binaries]
    files = {archive.installed_path(name): wheel.folder / name for wheel in wheels for name in wheel.members}
    requirements = in_force(wheels, machine, extras)
    return Family(
        wheels,
        machine,
        binaries={
            path: _as_installed(wheel.binaries[name], path, wheel, files) for path, wheel, name in members
        },
        owners={path: wheel for path, wheel, _ in members},
        requirements=tuple(filter(nvidia.is_nvidia, requirements)),
        others=tuple(each for each in requirements if not nvidia.is_nvidia(each)),
        extras=tuple(extras),
        files=files,
    )


def in_force(
    wheels: Sequence[archive.Wheel], machine: str, extras: Collection[str] = ()
) -> list[Requirement]:
    """The requirements that apply once the wheels install, with the extras that they ask of each other."""
    chosen = {wheel.name: {"", *extras} for wheel in wheels}
    windows = any(wheel.windows for wheel in wheels)
    platform = _WINDOWS if windows else {**_LINUX, "platform_machine": machine}
    while True:
        active = [each for wheel in wheels for each in _applying(wheel, platform, chosen[wheel.name])]
        count = sum(map(len, chosen.values()))
        for each in active:
            chosen.get(canonicalize_name(each.name), set()).update(each.extras)
        if count == sum(map(len, chosen.values())):
            return active


def _applying(
    wheel: archive.Wheel, platform: dict[str, str], extras: Collection[str]
) -> Iterator[Requirement]:
    """One wheel's requirements whose markers hold, stripped of those markers."""
    environment = dict(platform)
    if version := wheel.python_version:
        environment |= {"python_version": version, "python_full_version": f"{version}.0"}
    for requirement in wheel.requirements:
        try:
            marker = requirement.marker
            applies = not marker or any(marker.evaluate({**environment, "extra": e}) for e in extras)
        except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion) as error:
            if not nvidia.is_nvidia(requirement):
                continue
            raise InputError(
                f"{wheel.path} has a marker that cannot be judged, in {requirement}: {error}"
            ) from None
        if applies:
            named = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            yield Requirement(f"{requirement.name}{named}{requirement.specifier}")


def _as_installed(binary: Binary, path: str, wheel: archive.Wheel, files: Collection[str]) -> Binary:
    """The binary, with each search path entry respelled to lead where it would once `files` are installed."""

    def exists(folder: str) -> bool:
        holders = (*files, *(f"{archive.SITE}/{part.component.folder}/" for part in nvidia.parts()))
        return any(each.startswith(f"{folder}/") for each in holders)

    def respell(entry: str) -> str:
        if not archive.stays_inside(entry, path):
            return entry
        steps = entry.replace(f"/python{wheel.python_version}/", "/python3.X/").split("/")
        # `..` leads nowhere from a folder that does not exist.
        for count in range(2, len(steps)):
            head = "/".join(steps[:count])
            if steps[count] == ".." != steps[count - 1] and not exists(linker.expand(head, path) or ""):
                return head
        return "/".join(steps)

    return dataclasses.replace(
        binary, rpath=tuple(map(respell, binary.rpath)), runpath=tuple(map(respell, binary.runpath))
    )
