"""Why a need is unmet, whether that is certain, and what mends it."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from chol.cuda import pins
from chol_wheels import archive, linker
from chol_wheels.family import shown
from chol_wheels.findings import Finding, Kind, Severity, some
from chol_wheels.loading import libraries
from chol_wheels.loading.doubts import Doubts
from chol_wheels.loading.process import TORCH_LIBRARY
from chol_wheels.loading.remedies import Remedies
from chol_wheels.loading.sources import Outsider
from chol_wheels.loading.trace import How, Role, Trace, Use

_VERBS = {How.LINKED: "need", How.DELAYED: "delay-load", How.OPENED: "open"}


@dataclass(frozen=True, slots=True)
class Cause:
    """What is wrong with a use, worded to follow the library's name.

    With a `doubt` it may be harmless, and with an `excuse` it is: each is a sentence that says why.
    """

    kind: Kind
    clause: str
    fix: str
    doubt: str | None = None
    excuse: str | None = None


def unmet(trace: Trace) -> list[Use]:
    return [use for use in trace.uses if not use.path and not libraries.is_system(use.name)]


def causes(trace: Trace, uses: Collection[Use]) -> dict[Use, Cause]:
    diagnosis = _Diagnosis(trace, Remedies(trace, uses))
    return {use: diagnosis.cause(use) for use in uses}


def findings(trace: Trace, found: dict[Use, Cause]) -> Iterator[Finding]:
    """One finding for all the files and libraries that share a cause."""
    by_file: dict[tuple[str, How, Cause], dict[str, None]] = {}
    for use, cause in found.items():
        by_file.setdefault((use.requester, use.how, cause), {})[use.name] = None
    groups: dict[tuple[str, How, Cause], tuple[list[str], dict[str, None]]] = {}
    for (requester, how, cause), names in by_file.items():
        files, all_names = groups.setdefault((trace.family.owner(requester).name, how, cause), ([], {}))
        files.append(shown(requester))
        all_names.update(names)
    for (package, how, cause), (files, names) in groups.items():
        verb = _VERBS[how] + "s" * (len(files) == 1)
        when = " at run time" * (how is How.OPENED)
        note = cause.excuse or cause.doubt
        message = (
            f"{some(files, 2)} {verb} {some(list(names), 6)}{when}, {cause.clause}. {note or ''}".strip()
        )
        severity = Severity.WARNING if note else Severity.ERROR
        yield Finding(
            cause.kind, package, message, cause.fix, severity, uncertain=bool(note and not cause.excuse)
        )


class _Diagnosis:
    def __init__(self, trace: Trace, remedies: Remedies) -> None:
        self.trace, self.family, self.supply, self.remedies = trace, trace.family, trace.supply, remedies
        self.doubts = Doubts(trace)

    def cause(self, use: Use) -> Cause:
        if "/" in use.name:
            fix = "Give that library a SONAME, link it again, and reach it by an $ORIGIN entry in the RPATH."
            kind = Kind.UNRESOLVED if linker.is_relocatable(use.name) else Kind.ABSOLUTE_PATH
            return Cause(kind, "by a path that does not exist once installed", fix)
        if folder := self._folder(use):
            return self._unreached(use, folder)
        cause = self._undeclared(use) if libraries.is_nvidia(use.name) else self._unknown(use)
        if use.how is not How.LINKED and not cause.doubt:
            return dataclasses.replace(
                cause, doubt="The code may do without, or count on the user's own CUDA."
            )
        return cause

    def _folder(self, use: Use) -> str | None:
        """Where the library will be, if it will be anywhere."""
        if source := self.supply.source(use.name, anywhere=use.root.is_back_end):
            return source.folder
        own = (
            path
            for path, binary in self.family.binaries.items()
            if binary.file.name.lower() == use.name.lower() and not binary.is_foreign(self.family.machine)
        )
        return next(map(posixpath.dirname, own), None)

    def _unreached(self, use: Use, folder: str) -> Cause:
        if archive.in_site(folder) and not archive.in_site(use.requester):
            clause = f"which will be in {shown(folder)}, but it installs outside site-packages"
            fix = "Move it into your package, and start it from a console script."
            return Cause(Kind.UNRESOLVED, clause, fix)
        clause = f"which will be in {shown(folder)}, but no search path leads there"
        doubt = self.doubts.unseen_load(use)
        if use.how is not How.LINKED:
            doubt = doubt or "The code may never ask, or may work the path out itself."
        return Cause(Kind.UNRESOLVED, clause, self.remedies.reach(use, folder), doubt)

    def _undeclared(self, use: Use) -> Cause:
        name, supply = use.name, self.supply
        doubt = excuse = None
        clause, kind = "which no requirement installs", Kind.UNDECLARED
        if wrong := supply.wrong_version(name):
            clause = f"but {wrong} installs another major version"
        elif end := supply.lacking_end(name):
            clause = f"which the {end} versions of its requirements do not install"
        elif not self.remedies.can_require(name):
            kind = Kind.UNRESOLVED
            clause = (
                f"of a version that the pins for CUDA {' and '.join(map(str, pins.table()))} do not cover"
            )
        searched = self.doubts.loader_of(use)
        optional_feature = libraries.is_add_on(name) and supply.has_nvidia and not wrong
        if supply.unreachable:
            doubt = f"{some([each.name for each in supply.outside])} may; the package index could not say."
        elif self.family.windows and not optional_feature and (elsewhere := self.doubts.windows_toolkit(use)):
            doubt = elsewhere
        elif (
            use.how is not How.LINKED
            or use.root.role is Role.OPTIONAL
            or (searched and use.root.role is Role.MODULE)
        ):
            if optional_feature:
                excuse = "That is taken for an optional feature, which works only for users who install it."
            elif use.how is How.LINKED:
                doubt = "The package imports without it, and may mean to use the system's CUDA."
        return Cause(kind, clause, self.remedies.require(use), doubt, excuse)

    def _unknown(self, use: Use) -> Cause:
        name = use.name
        if platform := libraries.platform(name):
            excuse = None if use.root.role is Role.ESSENTIAL else "The package imports without it."
            fix = f"Do not copy it in. If users are to install {platform} themselves, pass --allow {name}."
            return Cause(Kind.UNRESOLVED, f"which comes with {platform}", fix, excuse=excuse)
        if holder := self._likely_holder(use):
            unread = f"It may come from {holder}, which was not examined."
            fix = (
                self.remedies.with_torch()
                if holder == "torch"
                else f"Audit this together with the wheel of {holder}."
            )
            return Cause(Kind.UNRESOLVED, "which is not in these wheels", fix, unread)
        system = "Windows" if self.family.windows else "manylinux"
        doubt = self.doubts.unseen_load(use)
        if use.root.role is Role.OPTIONAL:
            doubt = doubt or "The package may never load that file."
        clause = f"which is neither in these wheels nor part of {system}"
        return Cause(Kind.UNRESOLVED, clause, self.remedies.obtain(use), doubt)

    def _likely_holder(self, use: Use) -> str | None:
        if TORCH_LIBRARY.fullmatch(use.name):
            return "torch" if self.supply.requires("torch") or Outsider("torch") in use.root.events else None
        if namesake := self.supply.namesake(use.name):
            return namesake
        binary = self.family.binaries[use.requester]
        folders = (linker.expand(entry, use.requester) or "" for entry in (*binary.rpath, *binary.runpath))
        tops = {
            shown(folder).partition("/")[0].partition(".")[0] for folder in folders if archive.in_site(folder)
        }
        names = (each.name for each in self.supply.outside)
        return next(
            (name for name in names if re.sub(r"-cu\d+$", "", name.lower()).replace("-", "_") in tops), None
        )
