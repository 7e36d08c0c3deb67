"""Whether the driver that the linker finds is a real one, and the packages suit it and the GPU."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chol.cuda import pins
from chol.errors import InputError
from chol_wheels import nvidia, tools
from chol_wheels.doctor import collisions, shadows
from chol_wheels.doctor.environment import Environment
from chol_wheels.findings import Finding, Kind, Severity
from chol_wheels.gpu.code import Code, Pair, dotted
from chol_wheels.installation import Package

_INITIALISE = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).cuInit(0))"
# What cuInit returns from a library that cannot drive this machine's GPU.
_REFUSALS = {
    "34": "is a stub, for linking against",
    "803": "does not match the driver in the kernel",
    "804": "is a forward-compatible driver that does not support this GPU",
}
# A package with less than this of its kernels for a GPU owes them to a static library, not to its build.
_TRACE = 0.1


@dataclass(frozen=True, slots=True)
class Card:
    """A GPU's compute capability, and the CUDA version that its driver supports. Either may be unknown."""

    capability: Pair | None
    driver: Pair | None


def check(environment: Environment, cards: Sequence[Card]) -> Iterator[Finding]:
    yield from _false_driver(environment)
    for driver in dict.fromkeys(card.driver for card in cards if card.driver):
        yield from _old_driver(environment, driver)
    for name, kernels in environment.kernels.items() if cards else ():
        package = environment.installation.packages[name]
        if isinstance(kernels, InputError):
            yield Finding(Kind.NO_GPU_CODE, name, str(kernels), environment.reinstall([package]))
        else:
            yield from (finding for card in cards for finding in _unserved(package, kernels, card))


def _false_driver(environment: Environment) -> Iterator[Finding]:
    @functools.cache
    def fault(path: str) -> str | None:
        binary = environment.read(path)
        if binary and "cuInit" not in binary.symbols.exported:
            return "is not NVIDIA's driver"
        return _REFUSALS.get(tools.run([sys.executable, "-I", "-c", _INITIALISE, path]).stdout.strip())

    # Programs link the first name. Only a few open the second, which a toolkit's stubs folder holds.
    for name, severity in (("libcuda.so.1", Severity.ERROR), ("libcuda.so", Severity.WARNING)):
        link = environment.linker.find(name)
        if link.path and (reason := fault(link.path)):
            message = f"{link.route} gives {link.path} for {name}, and it {reason}, so no GPU will be found"
            message += "." if severity is Severity.ERROR else " by a program that opens that name."
            if link.route in shadows.VARIABLES:
                fix = shadows.removal(environment, name, lambda path: not fault(path))
            elif "stub" in reason or "not NVIDIA's" in reason:
                fix = "Remove that file, or its folder from /etc/ld.so.conf.d, and run ldconfig."
            else:
                fix = "Restart if the driver was updated; in a container, remove the cuda-compat package."
            yield Finding(Kind.DRIVER, "NVIDIA's driver", message, fix, severity)
            return


def _old_driver(environment: Environment, driver: Pair) -> Iterator[Finding]:
    for major in sorted({part.major for part in environment.wheels if part.major > driver[0]}):
        oldest = pins.for_major(major).driver
        users = collisions.wanted_by(environment, major)
        names = ", ".join(
            users or (each.name for part, each in environment.wheels.items() if part.major == major)
        )
        message = (
            f"CUDA {major}'s libraries are installed, and the driver supports only CUDA {dotted(driver)}."
        )
        fix = f"Update the driver to {oldest} or later, or install builds for CUDA {driver[0]}."
        yield Finding(Kind.DRIVER, names, message, fix)


def _unserved(package: Package, kernels: Code, card: Card) -> Iterator[Finding]:
    if card.capability is None:
        return
    gpu, share = f"compute capability {dotted(card.capability)}", kernels.share(card.capability)
    part = nvidia.by_distribution(package.name)
    # NVIDIA's libraries keep each architecture's kernels in files of their own, so a small share is normal.
    if not share or (share < _TRACE and not part):
        message = (
            f"{package} has {'hardly any' if share else 'no'} kernels for {gpu}. It has {kernels.summary()}."
        )
        older = card.capability < min(image.capability for images in kernels.modules for image in images)
        build = f"a build for {'an older' if older else 'a newer'} CUDA"
        fix = (
            f"Install {build} of whatever requires it."
            if part
            else f"Install {build}, or build it for {gpu}."
        )
        yield Finding(
            Kind.NO_GPU_CODE, package.name, message, fix, Severity.WARNING if share else Severity.ERROR
        )
    elif card.driver and not (part and part.major > card.driver[0]):
        usable = kernels.share(card.capability, card.driver)
        if usable < _TRACE * share:
            needed = dotted(kernels.driver_for(card.capability))
            message = (
                f"{'most' if usable else 'all'} kernels of {package} for {gpu} need a driver for "
                f"CUDA {needed}, and this one supports {dotted(card.driver)}."
            )
            fix = f"Update the driver to one for CUDA {needed}, or build it with CUDA {dotted(card.driver)}."
            yield Finding(
                Kind.DRIVER, package.name, message, fix, Severity.WARNING if usable else Severity.ERROR
            )
