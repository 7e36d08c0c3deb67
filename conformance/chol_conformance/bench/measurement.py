"""The request that times one workload in a worker."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from chol_conformance.bench.calls import timed_call
from chol_conformance.bench.goals import has_error_goal
from chol_conformance.bench.inputs import Workbench, problem
from chol_conformance.bench.residual import sampled_error, whole_error
from chol_conformance.bench.stopwatch import PATIENCE, Run, copies_for, time_calls
from chol_conformance.bench.workload import RANK_ONE, Workload
from chol_conformance.model.case import Operation
from chol_conformance.operations.cholesky.accuracy import entry_bound
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.arrays.interface import UnsupportedError


@dataclass(frozen=True, slots=True)
class Measurement:
    """Seconds per call, or why there are none."""

    seconds: tuple[float, ...] = ()
    skipped: str = ""
    fault: str = ""
    error: float | None = None  # of a factorization, in units of u

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, as a fraction of the median."""
        low, high = np.quantile(self.seconds, (0.25, 0.75))
        return float(high - low) / 2 / self.median


_WRONG = Measurement(fault="its result is wrong")


def measure(adapter: Adapter, workload: Workload, patience: float = PATIENCE) -> Measurement:
    arrays = adapter.arrays
    if adapter.target.library == "jax":
        import jax

        bench = Workbench(arrays, workload, jax.jit)  # or else it compiles each operator for each shape
    else:
        bench = Workbench(arrays, workload)
    try:
        if adapter.target.library == "cusolver":
            from chol_conformance.bench.bare import time_routine

            run = time_routine(arrays, adapter.target.option, workload)
        else:
            run = _time_adapter(adapter, bench, workload, patience)
    except UnsupportedError as error:
        return Measurement(skipped=str(error))
    return _checked(run, adapter, bench, workload)


def _time_adapter(adapter: Adapter, bench: Workbench, workload: Workload, patience: float) -> Run:
    call = timed_call(adapter, workload)
    forms, _ = problem(workload, factored=not call.takes_matrix)
    copies = copies_for(workload.input_bytes)
    inputs = list(zip(*(bench.operand(form, copies) for form in forms), strict=True))
    seconds, returned = time_calls(
        lambda operands: call.function(*operands),
        inputs,
        lambda returned: adapter.arrays.wait(call.answer(returned).outputs[0]),
        patience=patience,
    )
    last = call.answer(returned)
    return Run(seconds, inputs[0][0], last.outputs[0], last.info)


def _checked(run: Run, adapter: Adapter, bench: Workbench, workload: Workload) -> Measurement:
    arrays = adapter.arrays
    if run.info is not None and arrays.download(run.info).any():
        return Measurement(fault="it reports that the matrix is not positive definite")
    if not bench.agrees(run.result, problem(workload)[1]):
        return _WRONG
    if workload.operation is not Operation.FACTOR:
        return Measurement(run.seconds)
    # A sample could pass a goal that the whole misses. MLX has no float64 on a GPU, and no goal concerns it.
    is_whole = has_error_goal(workload) and adapter.target.arrays != "mlx"
    error = (whole_error if is_whole else sampled_error)(arrays, workload, run.operand, run.result)
    is_right = workload.input == RANK_ONE or error <= entry_bound(workload.n, sharp=False)
    return Measurement(run.seconds, error=error) if is_right else _WRONG
