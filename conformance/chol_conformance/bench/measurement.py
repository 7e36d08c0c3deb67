"""The request that times one workload in a worker."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from chol_conformance.bench.calls import timed_call
from chol_conformance.bench.inputs import Workbench, problem
from chol_conformance.bench.stopwatch import PATIENCE, copies_for, time_calls
from chol_conformance.bench.workload import Workload
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.interface import UnsupportedError


@dataclass(frozen=True, slots=True)
class Measurement:
    """Seconds per call, or why there are none."""

    seconds: tuple[float, ...] = ()
    skipped: str = ""
    fault: str = ""

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, as a fraction of the median."""
        low, high = np.quantile(self.seconds, (0.25, 0.75))
        return float(high - low) / 2 / self.median


def measure(adapter: Adapter, workload: Workload, patience: float = PATIENCE) -> Measurement:
    try:
        if adapter.target.library == "cusolver":
            from chol_conformance.bench.bare import time_routine

            seconds, right = time_routine(adapter.arrays, adapter.target.option, workload)
        else:
            seconds, right = _time_adapter(adapter, workload, patience)
    except UnsupportedError as error:
        return Measurement(skipped=str(error))
    return Measurement(seconds) if right else Measurement(fault="its result is wrong")


def _time_adapter(adapter: Adapter, workload: Workload, patience: float) -> tuple[tuple[float, ...], bool]:
    arrays, call = adapter.arrays, timed_call(adapter, workload)
    if adapter.target.library == "jax":
        import jax

        bench = Workbench(arrays, workload, jax.jit)  # or else it compiles each operator for each shape
    else:
        bench = Workbench(arrays, workload)
    forms, answer = problem(workload, factored=not call.takes_matrix)
    inputs = list(zip(*(bench.build(form, copies_for(workload.input_bytes)) for form in forms), strict=True))
    seconds, returned = time_calls(
        lambda operands: call.function(*operands),
        inputs,
        lambda returned: arrays.wait(call.answer(returned).outputs[0]),
        patience=patience,
    )
    last = call.answer(returned)
    reported = last.info is not None and arrays.download(last.info).any()
    return seconds, not reported and bench.agrees(last.outputs[0], answer)
