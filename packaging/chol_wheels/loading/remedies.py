"""The advice that `audit` gives. Each piece is offered only where following it works."""

from __future__ import annotations

import re
from collections.abc import Collection

from packaging.requirements import Requirement

from chol.cuda import pins
from chol_wheels import archive, edges, linker, needs, nvidia
from chol_wheels.family import Family, shown
from chol_wheels.loading import libraries
from chol_wheels.loading.trace import How, Trace, Use


def repair_command(family: Family, *, rebuilt: bool = False) -> str | None:
    """The `repair` that accepts these wheels, if one does; with `rebuilt`, once their copies are left out."""
    major = needs.likely_major(family)
    names = {libraries.unhashed(name) for binary in family.binaries.values() for name in binary.needed}
    linked = [name for name in names if libraries.component(name)]
    fits = rebuilt or (
        all(major in (part.major for part in libraries.parts(name)) for name in linked)
        and not any(map(libraries.is_copy, family.binaries.values()))
    )
    required = {part.major for part in nvidia.declared(family.requirements)}
    usable = fits and required <= {major} and not family.windows
    return f"`chol-wheels repair --cuda {major}`" if usable else None


class Remedies:
    def __init__(self, trace: Trace, unmet: Collection[Use]) -> None:
        self.family, self.supply, self.unmet = trace.family, trace.supply, unmet
        self.major = needs.likely_major(trace.family, [use.name for use in unmet])
        self.repair = repair_command(trace.supply.family)

    def reach(self, use: Use, folder: str) -> str:
        """How to lead the loader to a library that is installed."""
        if use.requester not in self.family.binaries or (self.family.windows and use.how is not How.LINKED):
            return f"Load it first with ctypes.CDLL, by its full path in {shown(folder)} of site-packages."
        if self.family.windows:
            return f"Before the import, call os.add_dll_directory with {shown(folder)} of site-packages."
        fix = f"Add {linker.relative_entry(folder, use.requester)} to its RPATH"
        by_repair = self.repair and use.how is How.LINKED and libraries.parts(use.name)
        return f"{fix}, as {self.repair} does." if by_repair else f"{fix}."

    def can_require(self, name: str) -> bool:
        return bool(self._requirements(name))

    def require(self, use: Use) -> str:
        """How to have one of NVIDIA's libraries installed."""
        name = use.name
        if extra := self.supply.extra_for(name):
            return f"Its extra {extra!r} installs it: pass --extra {extra} to audit that install."
        if not (wanted := self._requirements(name)):
            return f"Build against one that they do; or, if users are to install it, pass --allow {name}."
        fix = f"Require {' and '.join(wanted)}"
        if wrong := self.supply.wrong_version(name):
            return f"{fix} in place of {wrong}."
        major, folder = self._major(name), self._folder(name)
        if others := [str(each) for each in self.family.requirements if self._is_of_another(each, major)]:
            fix += f" in place of {' and '.join(others)}"
        if self.repair and use.how is How.LINKED and libraries.parts(name):
            fix = f"{fix}, as {self.repair} does."
        else:
            fix = f"{fix}. {self.reach(use, folder)}"
        return f"{fix} {pins.CAUTION}" if pins.TOOLKIT in fix else fix

    def obtain(self, use: Use) -> str:
        """How to come by a library that is not NVIDIA's."""
        if self.family.windows:
            copy = "copy it in with delvewheel"
        else:
            command = self.repair or "`auditwheel repair`"
            copy = f"put its folder on LD_LIBRARY_PATH and run {command}, which copies it in"
        return (
            "If another wheel holds it, require that wheel and audit the two together. "
            f"If it is yours to ship, {copy}. If users are to install it, pass --allow {use.name}."
        )

    @staticmethod
    def with_torch() -> str:
        return "Require torch, and import it before this is loaded."

    def _major(self, name: str) -> int:
        majors = [part.major for part in libraries.parts(name)]
        suffix = int(name.rpartition(".")[2]) if re.search(r"\.so\.1[23]$", name) and not majors else None
        return suffix or (self.major if self.major in majors or not majors else majors[0])

    def _folder(self, name: str) -> str:
        major = self._major(name)
        if product := libraries.product(name):
            folder = product.folder(major, windows=self.family.windows)
        else:
            major = major if libraries.parts(name) else 12
            folder = libraries.folder_of(
                nvidia.Part(major, libraries.component(name) or ""), windows=self.family.windows
            )
        return f"{archive.SITE}/{folder}"

    def _requirements(self, name: str) -> list[str]:
        major = self._major(name)
        if product := libraries.product(name):
            return [product.distribution(major)]
        if libraries.parts(name):
            # One pin for all that is undeclared, so that each finding gives the same fix.
            lacking = (each.name for each in self.unmet if not self.supply.direct(each.name))
            together = (
                [name] if libraries.is_add_on(name) else [n for n in lacking if not libraries.is_add_on(n)]
            )
            names = {part.name for each in together for part in libraries.parts(each) if part.major == major}
            return (
                pins.for_major(major).requirements(sorted(names))
                if self.family.windows
                else edges.pin(self.family, major, sorted(names))
            )
        if re.fullmatch(r"(lib)?cudnn\w*?(\.so\.8|64_8\.dll)", name):
            return ["nvidia-cudnn-cu12==8.*"]
        if component := libraries.CUDA_11.get(name):
            return [nvidia.Part(12, component).component.distribution.replace("-cu12", "-cu11")]
        return []

    @staticmethod
    def _is_of_another(requirement: Requirement, major: int) -> bool:
        majors = {part.major for part in nvidia.declared([requirement])}
        return bool(majors) and major not in majors
