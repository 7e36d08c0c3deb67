"""A fault as an issue that is ready to file."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property

from chol.cuda import pins
from chol_conformance import advice
from chol_conformance.advice import Fault, FaultList, Presence, releases
from chol_conformance.advice.derivation import failing_releases
from chol_conformance.comparison import Column
from chol_conformance.records import BASELINES, Environment, reproducers
from chol_conformance.reports.content import BugReport
from chol_conformance.reports.markup import code, fence

_LONGEST_SCRIPT = 60_000  # GitHub refuses an issue of over 65,536 characters


class Faults:
    """The faults in a report's records. They are derived only if the report has a use for them."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.records = [record for column in columns for record in column.records.values() if record.results]
        self.environments = {(r.target, releases.of_record(r)): r.environment for r in self.records}

    @cached_property
    def derived(self) -> FaultList:
        folders = {BASELINES, *(record.source.parent for record in self.records if record.source)}
        scripts = [script for folder in sorted(folders) for script in reproducers.read(folder)]
        return advice.derive(self.records, reproducers=scripts)

    def bug_report(self, fault: Fault) -> BugReport:
        script, name = fault.reproducer, f"{fault.id}.py"
        seen = [release for release, presence in fault.presence.items() if presence is Presence.SEEN]
        ran_on = failing_releases(script) if script else ()
        target = script.target if script else fault.target
        recorded = [release for release in seen if (target, release) in self.environments]
        release = max(reversed(recorded or seen), key=lambda release: release in ran_on)
        facts = _facts(fault, release, self.environments.get((target, release)))
        lines = [f"# {fault.library}: {fault.summary}", "", *(f"- {key}: {value}" for key, value in facts)]
        lines += ["", "## To reproduce", ""]
        if script is None:
            replay = shlex.join(["chol-conformance", "replay", fault.case.id, "--target", target, "--shrink"])
            lines += [
                "No standalone script has been confirmed to show it.",
                f"On {_titled(release)}, this writes one and runs it:",
                "",
                f"    {replay}",
            ]
            return BugReport("\n".join(lines), "", "", name)
        whole = len(script.source) <= _LONGEST_SCRIPT
        steps = [*_install(release if release in ran_on else ran_on[-1], target), f"python {name}"]
        steps[:0] = [f"chol-conformance advise --script {fault.id} > {name}"] * (not whole)
        lines += [
            f"The script was run, and failed, on CUDA {releases.spoken(ran_on)}.",
            "It exits with 0 once the fault is gone."
            + " Its input makes it too long to paste." * (not whole),
            "",
            *(f"    {step}" for step in steps),
        ]
        if not whole:
            return BugReport("\n".join(lines), "", "", name)
        ticks = fence(script.source)
        return BugReport("\n".join([*lines, "", f"{ticks}python", ""]), script.source, ticks, name)


def _facts(fault: Fault, release: str, environment: Environment | None) -> Iterator[tuple[str, str]]:
    if fault.routines:
        yield "Routines", ", ".join(fault.routines)
    yield "Input", fault.trigger
    yield "Smallest recorded case", f"{code(fault.case.id)} on {code(fault.target)}"
    if fault.result and fault.result.findings:
        yield "Observed", code(fault.result.findings[0].observed)
        yield "Expected", code(fault.result.findings[0].expected)
    elif fault.result:
        yield "Observed", code(fault.result.detail.partition("\n")[0] or fault.result.status.value)
    if releases.is_release(release):
        yield "CUDA releases", fault.history
    yield "Environment", ", ".join(filter(None, (release and _titled(release), *_described(environment))))
    yield from (("See also", link) for link in fault.links)


def _titled(release: str) -> str:
    return f"CUDA {release}" if releases.is_release(release) else release or "the recorded environment"


def _described(environment: Environment | None) -> Iterator[str | None]:
    if environment:
        for library in environment.libraries:
            if library.version and library.version != environment.driver:
                yield f"{releases.LIBRARIES.get(library.name, library.name)} {library.version}"
        yield from (environment.gpu, environment.driver and f"driver {environment.driver}")
        yield from (f"Python {environment.python}", environment.platform)


def _install(release: str, target: str) -> Iterator[str]:
    """A framework brings its own CUDA libraries, which the environment above names."""
    if releases.is_release(release) and target.partition("-")[0] in releases.LIBRARIES:
        major = releases.major(release)
        components = pins.for_major(major).components
        wheels = (f"{components[name].distribution}=={v}" for name, v in pins.releases()[release].items())
        for_cupy = (f"{components[name].distribution}=={major}.*" for name in ("cudart", "nvrtc"))
        yield shlex.join(["pip", "install", *wheels, "cuda-pathfinder", f"cupy-cuda{major}x", *for_cupy])
