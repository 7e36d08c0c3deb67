"""Taking the targets through their workloads, one worker at a time so that none disturbs another."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import chol
import chol.cuda
from chol.errors import UnavailableError
from chol_conformance import targets
from chol_conformance.bench.calls import stands_in
from chol_conformance.bench.ceilings import Ceilings, measure_ceilings
from chol_conformance.bench.measurement import Measurement, measure
from chol_conformance.bench.stopwatch import PATIENCE, copies_for
from chol_conformance.bench.workload import RANK_ONE, Workload
from chol_conformance.cases import why_unsupported
from chol_conformance.model.case import Case
from chol_conformance.records import Environment, Record, Timing
from chol_conformance.run.plan import usable_cores
from chol_conformance.targets import Device, Target
from chol_conformance.worker import RequestError, Worker
from chol_conformance.worker.scenarios import is_healthy

_TOO_LARGE = Measurement(skipped="it does not fit in memory")
_OUT_OF_MEMORY = re.compile(r"out of (GPU )?memory|MemoryError|RESOURCE_EXHAUSTED", re.IGNORECASE)
# Beside the inputs: two results, the answer, and the temporaries of the check.
_WORKING_ARRAYS = 7
# Whether glibc hands a freed result back to the system depends on the heap's history, and taking its pages
# again can triple a call's time. With these it keeps blocks of up to 32 MiB, as a GPU's memory pool does.
_STEADY_HEAP = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_ARENA_MAX": "1",
}
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(slots=True)
class Column:
    """One target's measurements."""

    target: str
    measurements: dict[Workload, Measurement] = field(default_factory=dict)
    environment: Environment | None = None
    complete: bool = False
    device: Device = Device.CPU
    is_chol: bool = False

    @classmethod
    def of(cls, target: Target) -> Column:
        return cls(target.name, device=target.device, is_chol=target.library == "chol")

    def add(self, workload: Workload, measurement: Measurement) -> None:
        """Of several rounds it keeps any fault, or else the least median: a busy host only adds time."""
        kept = self.measurements.get(workload, measurement)
        self.measurements[workload] = min(kept, measurement, key=_precedence)

    def median(self, workload: Workload) -> float | None:
        measurement = self.measurements.get(workload)
        return measurement.median if measurement and measurement.seconds else None

    def error(self, workload: Workload) -> float | None:
        return self.measurements.get(workload, Measurement()).error

    def record(self, label: str) -> Record:
        """A record does not name the input, so it holds only the times on the usual one."""
        timings = tuple(
            Timing(w.call, w.batch, w.n, w.dtype, w.triangle, measurement.seconds)
            for w, measurement in self.measurements.items()
            if measurement.seconds and w.input == RANK_ONE
        )
        return Record(
            self.target,
            "bench",
            chol.__version__,
            self.environment,
            label,
            (),
            timings,
            complete=self.complete,
        )


@dataclass(slots=True)
class Session:
    """What has been measured so far, which an interrupt leaves intact."""

    device: Device
    python: Path | None
    timeout: float
    columns: dict[str, Column] = field(default_factory=dict)
    ceilings: Ceilings | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # what could not run, and why
    patience: float = PATIENCE
    one_thread: bool = False
    max_n: int | None = None
    rounds: int = 1

    def time(self, target: Target, workloads: Iterable[Workload]) -> None:
        """One round."""
        column, remaining = self.columns.get(target.name) or Column.of(target), iter(workloads)
        try:
            while True:
                with Worker(target, self.python, self._variables(), self.timeout) as worker:
                    self.columns[target.name] = column
                    for workload in remaining:
                        column.add(workload, measurement := self._measure(worker, workload))
                        if measurement.fault and not _is_sound(worker):
                            break
                    else:
                        column.environment, column.complete = worker.environment(), True
                        return
        except UnavailableError as error:
            self.left_out[target.name] = str(error)

    def find_ceilings(self, dtypes: Sequence[str]) -> None:
        if self.device is Device.METAL:
            return
        target = targets.resolve("numpy" if self.device is Device.CPU else "cupy")
        try:
            with Worker(target, self.python, self._variables()) as worker:
                self.ceilings = worker.request(measure_ceilings, dtypes)
        except (RequestError, UnavailableError) as error:
            self.left_out["the ceilings"] = str(error)

    def keep_to_one_core(self) -> None:
        """XLA heeds no variable, so this process is pinned too, and its workers inherit that."""
        self.one_thread = True
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    def _measure(self, worker: Worker, workload: Workload) -> Measurement:
        if self.max_n and workload.n > self.max_n:
            return Measurement(skipped="n exceeds --max-n")
        if reason := _why_unsupported(workload, worker.target):
            return Measurement(skipped=reason)
        size = workload.input_bytes
        if size * (copies_for(size) + _WORKING_ARRAYS) > _memory(worker.target):
            return _TOO_LARGE
        try:
            return worker.request(measure, workload, self.patience)
        except RequestError as error:
            fault = Measurement(fault=f"{error.mishap}: {error}")
            return _TOO_LARGE if _OUT_OF_MEMORY.search(str(error)) else fault

    def _variables(self) -> dict[str, str]:
        threads = _ONE_THREAD if self.one_thread else _every_core()
        return threads | _steady_kernels() | (_STEADY_HEAP if self.device is Device.CPU else {})


def _precedence(measurement: Measurement) -> tuple[bool, float]:
    return not measurement.fault, measurement.median if measurement.seconds else math.inf


def _every_core() -> dict[str, str]:
    """A worker's default of one BLAS thread is for sharing the machine. Here it has the machine alone."""
    chosen = {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"} & os.environ.keys()
    return {} if chosen else {"OPENBLAS_NUM_THREADS": str(usable_cores())}


def _steady_kernels() -> dict[str, str]:
    """Otherwise chol would be timed on the kernels that stand in while its exact ones compile."""
    return {"CHOL_SPECIALIZE": os.environ.get("CHOL_SPECIALIZE") or "always"}


def _is_sound(worker: Worker) -> bool:
    """After one illegal access, a CUDA context fails everything that follows."""
    try:
        return worker.request(is_healthy, None)
    except RequestError:
        return False


def _why_unsupported(workload: Workload, target: Target) -> str | None:
    if stands_in(target.library, workload.operation):
        return None
    case = Case(
        "bench",
        workload.n,
        (workload.batch,) if workload.batch > 1 else (),
        workload.dtype,
        workload.triangle,
        operation=workload.operation,
    )
    return why_unsupported(case, target.contract)


def _memory(target: Target) -> int:
    if target.device is Device.CUDA:
        return chol.cuda.devices()[0].memory
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
