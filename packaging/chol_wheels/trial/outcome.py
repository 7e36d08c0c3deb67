"""What the probe saw in one install, as findings."""

from __future__ import annotations

import dataclasses
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from chol.cuda import pins
from chol.errors import InputError
from chol_wheels.family import shown
from chol_wheels.findings import Finding, Kind, Severity, some
from chol_wheels.loading import backends, diagnosis, libraries, refusals
from chol_wheels.loading.sources import module_name
from chol_wheels.loading.trace import Role, Trace
from chol_wheels.trial import driver
from chol_wheels.trial.environment import Environment

_ABSENT = re.compile(r"([^\s:]+): cannot open shared object file|Failure finding \"([^\"]+)\"")
_NEEDS_A_GPU = re.compile(r"(?i)cuda ?error|CUDA_ERROR|driver|no (cuda|gpu)|\bdevice|libcuda\.so|nvml")


@dataclass(frozen=True, slots=True)
class Step:
    """How one of the probe's imports, loads or openings ended, and what was mapped by then."""

    step: str
    subject: str
    error: str | None
    mapped: list[str]
    executable_stack: bool
    timed_out: bool = False
    library: str = ""
    found: str | None = None


@dataclass(frozen=True, slots=True)
class Install:
    """One environment that was tried. `libraries` are NVIDIA's that were loaded, with their files."""

    end: str
    versions: dict[str, str]
    driver: str
    imported: tuple[str, ...]
    loaded: tuple[str, ...]
    not_loaded: tuple[str, ...]
    libraries: dict[str, str]

    def lines(self) -> Iterator[str]:
        count = f"{len(self.loaded)} of {len(self.loaded) + len(self.not_loaded)} binaries"
        imported = some(self.imported) or "nothing"
        yield f"Ran the {self.end} install, with {self.driver}: imported {imported}; loaded {count}."
        if self.versions:
            yield "  " + " ".join(f"{name}=={version}" for name, version in self.versions.items())
        if self.libraries:
            yield f"  The loader took {some(list(self.libraries), 20)}."


@dataclass(frozen=True, slots=True)
class Fault:
    """`subject` failed at `doing`, and the loader or Python `said` why."""

    package: str
    subject: str
    doing: str
    said: str
    fix: str
    severity: Severity = Severity.ERROR
    uncertain: bool = False


class Judge:
    def __init__(
        self, trace: Trace, place: Environment, steps: Sequence[Step], allowed: Collection[str]
    ) -> None:
        self.trace, self.family, self.allowed = trace, trace.family, allowed
        self.root, self.site = f"{place.folder.resolve()}/", f"{place.site.resolve()}/"
        self.paths = {str(place.locate(path).resolve()): path for path in trace.family.binaries}
        self.causes = diagnosis.causes(trace, diagnosis.unmet(trace))
        self.start, *rest = steps
        self.steps = [dataclasses.replace(each, error=each.error or self._borrowed(each)) for each in rest]
        sound = [each for each in self.steps if not each.error]
        self.together = {each.subject for each in sound if each.step == "load together"}
        # A library is sound if anything loads it. A module must load when it is imported.
        self.loaded = {each.subject for each in sound if each.step == "load"} | self.together
        self.loaded |= {
            path
            for each in sound
            for path in map(self.paths.get, each.mapped)
            if path and each.step != "load together" and not self.family.binaries[path].is_extension
        }
        self.loaded |= {
            self.paths[file]
            for each in filter(_wants_gpu, self.steps)
            for file in each.mapped
            if file in self.paths
        }

    def install(self, end: str, versions: dict[str, str], supplied: str) -> Install:
        files = {file for each in self.steps for file in (*each.mapped, each.found) if file}
        theirs = {
            posixpath.basename(file): os.path.normpath(file).removeprefix(self.site)
            for file in sorted(files)
            if libraries.is_nvidia(posixpath.basename(file)) and file.startswith(self.root)
        }
        judged = [
            path
            for path, wheel in self.family.owners.items()
            if path in self.loaded or not libraries.is_nvidias(wheel.name)
        ]
        return Install(
            end,
            versions,
            supplied,
            imported=tuple(each.subject for each in self.steps if each.step == "import" and not each.error),
            loaded=tuple(shown(path) for path in judged if path in self.loaded),
            not_loaded=tuple(shown(path) for path in judged if path not in self.loaded),
            libraries=dict(sorted(theirs.items())),
        )

    def faults(self) -> Iterator[Fault]:
        for step in self.steps:
            if step.step == "setup" and not any(each.step == "import" and each.error for each in self.steps):
                raise InputError(f"the code given to --setup failed: {self._tidy(step.error or '')}")
            if step.step == "open":
                yield from self._opening(step)
            elif step.error and step.step == "import":
                yield self._import(step)
            elif (
                step.error
                and step.step == "load"
                and step.subject not in self.loaded
                and not self._follows(step)
            ):
                yield from self._load(step)
        stacks = (each for each in self.steps if each.executable_stack and not self.start.executable_stack)
        if first := next(stacks, None):
            said = "it made the stack executable, which glibc 2.41 and later refuse"
            fix = "Link the library that asks for that with -Wl,-z,noexecstack."
            yield Fault(self.family.names, shown(first.subject), "will not load everywhere", said, fix)

    def _follows(self, step: Step) -> bool:
        """Whether a binary lies in a package whose import has already been found at fault."""
        broken = (
            each.subject
            for each in self.steps
            if each.step == "import" and each.error and not _wants_gpu(each)
        )
        return any(f"{module_name(step.subject)}.".startswith(f"{package}.") for package in broken)

    def _import(self, step: Step) -> Fault:
        said, absent = self._tidy(step.error or ""), _absent(step)
        fault = Fault(self.family.names, step.subject, "did not import", said, self._fix(step))
        if pins.matches(absent, self.allowed):
            fix = f"Name the package that provides {absent} with --beside."
        elif _wants_gpu(step) and self.loaded >= self.family.binaries.keys():
            fix = "The loader took every binary, so only its start-up is untried. That takes a GPU."
            return dataclasses.replace(fault, fix=fix, severity=Severity.WARNING)
        elif step.timed_out or _wants_gpu(step):
            fix = "It may need a GPU to import: run this again on a machine that has one."
        else:
            return fault
        return dataclasses.replace(fault, fix=fix, severity=Severity.WARNING, uncertain=True)

    def _load(self, step: Step) -> Iterator[Fault]:
        path, absent = step.subject, _absent(step)
        causes = [
            cause
            for use, cause in self.causes.items()
            if _is(use.name, absent) and path in (use.root.path, use.requester)
        ]
        siblings = next((group for group in backends.alternatives(self.family) if path in group), [])
        other_cuda = any(
            each in self.loaded and backends.majors(self.family, each) - backends.majors(self.family, path)
            for each in siblings
        )
        if (
            pins.matches(absent, self.allowed)
            or other_cuda
            or (causes and all(each.excuse for each in causes))
        ):
            return
        if refusals.TORCH_SYMBOL.match(
            (step.error or "").rpartition("undefined symbol: ")[2]
        ) and self._is_bridge(path):
            return
        # Nothing here starts a program as its package would.
        started = any(root.path == path and root.role is Role.OPTIONAL for root in self.trace.roots)
        unsure = step.timed_out or (started and self.family.binaries[path].is_program)
        severity = Severity.WARNING if unsure else Severity.ERROR
        said = self._tidy(step.error or "")
        yield Fault(
            self.family.owners[path].name,
            shown(path),
            "did not load",
            said,
            self._fix(step),
            severity,
            unsure,
        )

    def _is_bridge(self, path: str) -> bool:
        return any(
            root.path == path and refusals.is_torch_bridge(self.trace, root) for root in self.trace.roots
        )

    def _opening(self, step: Step) -> Iterator[Fault]:
        package, subject = self.family.owner(step.subject).name, shown(step.subject)
        if pins.matches(step.library, self.allowed):
            return
        if step.error:
            yield Fault(
                package, subject, f"could not open {step.library}", self._tidy(step.error), self._fix(step)
            )
        elif not (step.found or "").startswith(self.root):
            causes = (
                cause
                for use, cause in self.causes.items()
                if (use.requester, use.name) == (step.subject, step.library)
            )
            cause = next(causes, None)
            if not (cause and cause.excuse):
                said = "the loader finds none. The code may do without it, or work its path out itself"
                fix = cause.fix if cause else "Require its wheel, and add that wheel's folder to the RPATH."
                yield Fault(
                    package, subject, f"may open {step.library}", said, fix, Severity.WARNING, uncertain=True
                )

    def _borrowed(self, step: Step) -> str | None:
        """The loader's words on a machine without a library that this one happens to have."""
        mapped = (self.family.binaries[path] for path in map(self.paths.get, step.mapped) if path)
        needed = {name for binary in mapped for name in binary.needed if not libraries.is_system(name)}
        inside = {posixpath.basename(file) for file in step.mapped if file.startswith(self.root)}
        for file in (each for each in step.mapped if not each.startswith(self.root) and step.step != "open"):
            for name in needed - inside:
                if f"{posixpath.basename(file)}.".startswith(f"{name}.") and not pins.matches(
                    name, self.allowed
                ):
                    return f"{name}: cannot open shared object file, except as this machine's own {file}"
        return None

    def _fix(self, step: Step) -> str:
        said, absent = step.error or "", _absent(step)
        if cause := next((cause for use, cause in self.causes.items() if _is(use.name, absent)), None):
            preloads = cause.kind is Kind.UNRESOLVED and any(
                each.names(absent) for each in self.trace.sources.preloads
            )
            return cause.fix + " If users must call something first, pass that call to --setup." * preloads
        if match := re.search(r"No module named '(\w+)", said):
            return f"Require the package that has {match[1]}; if users bring it, name it with --beside."
        if "undefined symbol" in said or "not found (required by" in said:
            return "Raise the floor of the library that lacks it. For NVIDIA's, --range proposes one."
        if absent:
            return f"Require the wheel that holds {absent}, and add its folder to the RPATH."
        return "Install the wheel in a clean environment and do the same, to see the whole error."

    def _tidy(self, text: str) -> str:
        text = " ".join(text.replace(self.site, "").replace(self.root, "").split())
        return re.sub(r"^(ImportError|OSError): ", "", text)[:400].rstrip(".")


def merged(faults: Mapping[str, Sequence[Fault]]) -> Iterator[Finding]:
    """One finding for all the subjects, and both installs, in which the same thing went wrong."""
    groups: dict[Fault, tuple[dict[str, None], dict[str, None]]] = {}
    for end, each in faults.items():
        for fault in each:
            subjects, ends = groups.setdefault(dataclasses.replace(fault, subject=""), ({}, {}))
            subjects[fault.subject] = ends[end] = None
    for fault, (subjects, ends) in groups.items():
        where = f" in the {next(iter(ends))} install" if len(ends) < len(faults) else ""
        message = f"{some(list(subjects), 2)} {fault.doing}{where}: {fault.said}."
        yield Finding(
            Kind.LOAD_FAILED, fault.package, message, fault.fix, fault.severity, uncertain=fault.uncertain
        )


def _is(name: str, absent: str) -> bool:
    """cuda-pathfinder names what it did not find with no version."""
    return f"{name}.".startswith(f"{absent}.")


def _wants_gpu(step: Step) -> bool:
    """Whether a step failed for want of a GPU or its driver, and not in the loader."""
    said = step.error or ""
    return bool(_NEEDS_A_GPU.search(said)) and (
        ".so" not in said or libraries.is_driver(_absent(step)) or f"{driver.CUDA}: undefined" in said
    )


def _absent(step: Step) -> str:
    """The library that a step did not find, if that is why it failed."""
    match = _ABSENT.search(step.error or "")
    return posixpath.basename(match[1] or match[2]) if match else ""
