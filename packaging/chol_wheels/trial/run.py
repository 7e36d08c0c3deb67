"""Putting a family through the probe, once for each end of what it admits."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chol.errors import UnavailableError
from chol_wheels import elf, findings
from chol_wheels.findings import Finding, Kind, Verdict
from chol_wheels.loading import libraries
from chol_wheels.loading.process import PATHFINDER
from chol_wheels.loading.sources import module_name
from chol_wheels.loading.trace import TOLD_BY, How, Trace
from chol_wheels.trial import driver, environment, outcome
from chol_wheels.trial.environment import Environment
from chol_wheels.trial.outcome import Install, Step

STEP_SECONDS = 300
# What would let this machine's set-up stand in for the wheels' own.
_WITHHELD = ("LD_", "PYTHON", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV")


@dataclass(frozen=True, slots=True)
class Trial:
    """What the real loader did. The `verdict` owes nothing to the reading's."""

    verdict: Verdict
    installs: tuple[Install, ...]
    findings: tuple[Finding, ...]

    def lines(self) -> Iterator[str]:
        for install in self.installs:
            yield from install.lines()


def attempt(
    trace: Trace,
    folder: Path,
    progress: Callable[[str], None],
    *,
    allowed: Collection[str] = (),
    beside: Sequence[str] = (),
    setup: str = "",
) -> Trial:
    """Install and load a family. `setup` is Python code that its users must run after the import."""
    family = trace.supply.family
    folder.mkdir(parents=True)
    progress("installing the newest that the wheels admit")
    try:
        places = {"newest": environment.create(family, folder / "newest", beside)}
        floors, newest = environment.oldest(family, places["newest"], beside), places["newest"].versions()
        if floors.items() <= newest.items():
            places = {"only": places["newest"]}
        else:
            progress("installing the oldest")
            pinned = [f"{name}=={version}" for name, version in floors.items()]
            places["oldest"] = environment.create(family, folder / "oldest", [*beside, *pinned])
    except environment.ConflictError as conflict:
        fix = "Loosen the requirements that uv names, or add the wheel that it cannot find to the audit."
        found = Finding(Kind.UNSATISFIABLE, family.names, f"it does not install: {conflict}", fix)
        return Trial(Verdict.FAILED, (), (found,))
    installs, faults = [], {}
    for end, place in places.items():
        progress(f"running the wheels' code in the {end} install")
        supplied = driver.provide(place.site, place.folder / "driver")
        steps = _probe(trace, place, setup)
        # A stub is withheld until it is missed, since code that finds a driver expects it to work.
        if supplied == driver.NONE and any(driver.CUDA in (each.error or "") for each in steps):
            supplied = driver.provide(place.site, place.folder / "driver", always=True)
            steps = _probe(trace, place, setup)
        judge = outcome.Judge(trace, place, steps, allowed)
        versions = {
            name: each
            for name, each in place.versions().items()
            if name in floors or environment.holds_cuda(name)
        }
        installs.append(judge.install(end, versions, supplied))
        faults[end] = list(judge.faults())
    every = findings.ordered(outcome.merged(faults))
    return Trial(findings.verdict(every), tuple(installs), every)


def _probe(trace: Trace, place: Environment, setup: str) -> list[Step]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    variables["LD_LIBRARY_PATH"] = str(place.folder / "driver")
    loader = _loader(place)
    plan, results, log = (place.folder / name for name in ("plan.json", "results.jsonl", "probe.log"))
    results.unlink(missing_ok=True)
    plan.write_text(json.dumps(_plan(trace, place, setup, loader)), encoding="utf-8")
    command = [*map(str, (place.python, "-I", Path(__file__).with_name("probe.py"), plan, results))]
    # The loader's cache would offer a system CUDA. Only a Python that cannot start without the cache gets it.
    for prefix in (loader, []):
        with log.open("wb") as stream:
            child = subprocess.Popen(
                [*prefix, *command],
                cwd=place.folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
            try:
                child.wait()
            finally:  # with whatever the wheels' code started
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        if results.exists():
            break
    if child.returncode or not results.exists():
        raise UnavailableError(f"--load's child process failed:\n{log.read_text(errors='replace')[-2000:]}")
    return [Step(**json.loads(line)) for line in results.read_text(encoding="utf-8").splitlines()]


def _loader(place: Environment) -> list[str]:
    with elf.opened(place.python) as file:
        return [next(file.iter_segments("PT_INTERP")).get_interp_name(), "--inhibit-cache"]


def _plan(trace: Trace, place: Environment, setup: str, loader: list[str]) -> dict[str, Any]:
    family, packages = trace.family, trace.sources.packages
    opens: dict[str, dict[str, str]] = {}
    for use in trace.uses:
        if use.how is How.OPENED and not libraries.is_system(use.name):
            opens.setdefault(use.requester, {})[use.name] = use.name.partition(".so")[0].removeprefix("lib")

    def entry(path: str) -> dict[str, Any]:
        told = [
            use.name
            for use in trace.uses
            if use.requester == path and (path.endswith(".py") or TOLD_BY in (use.via or ""))
        ]
        return {"path": path, "file": str(place.locate(path)), "opens": opens.get(path, {}), "told": told}

    binaries = []
    needy = {
        use.root.path for use in trace.uses if use.how is How.LINKED and not libraries.is_system(use.name)
    }
    own = [path for path in family.binaries if not libraries.is_nvidias(family.owners[path].name)]
    for path in own or family.binaries:
        binary, module = family.binaries[path], module_name(path)
        within = (each for each in packages if f"{module}.".startswith(f"{each}.") and binary.is_extension)
        binaries.append(
            entry(path)
            | {
                "package": next(within, None),
                "module": module,
                "importers": trace.sources.importers(module) if binary.is_extension and path in needy else [],
                "program": binary.is_program and not binary.is_extension,
            }
        )
    return {
        "site": str(place.site),
        "packages": packages,
        "binaries": binaries,
        "scripts": [entry(path) for path in opens if path not in family.binaries],
        "pathfinder": trace.supply.requires(PATHFINDER),
        "setup": setup,
        "loader": loader,
        "seconds": STEP_SECONDS,
    }
