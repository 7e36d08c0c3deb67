"""What the machine can do at best: a plain copy, and a large matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chol_conformance.bench.inputs import Workbench, problem
from chol_conformance.bench.stopwatch import time_calls
from chol_conformance.bench.workload import Workload
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.target import Device


@dataclass(frozen=True, slots=True)
class Ceilings:
    bytes_per_second: float  # read and written together
    flops_per_second: dict[str, float]  # by dtype, counted as `Workload.flops` counts them

    def bound(self, workload: Workload) -> tuple[float, str]:
        """The time that the workload would take at the tighter ceiling, and that ceiling's name."""
        return max(
            ((workload.input_bytes + workload.output_bytes) / self.bytes_per_second, "copy"),
            (workload.flops / self.flops_per_second[workload.dtype], "product"),
        )


def measure_ceilings(adapter: Adapter, dtypes: Sequence[str]) -> Ceilings:
    """For a worker with NumPy's or CuPy's arrays, whose products keep full precision."""
    arrays = adapter.arrays
    n = 1024 if arrays.device is Device.CPU else 4096

    def build(workload: Workload) -> list[np.ndarray]:
        return Workbench(arrays, workload).build(problem(workload)[0][0], 2)

    source, copy = build(Workload(1, 4096) if arrays.device is Device.CPU else Workload(1, 8192))
    seconds, _ = time_calls(lambda a: copy.__setitem__(..., a), [source], arrays.wait)
    products = {}
    for dtype in dtypes:
        times, _ = time_calls(lambda a: a @ a, build(Workload(1, n, dtype)), arrays.wait)
        products[dtype] = 2 * n**3 / min(times)
    return Ceilings(2 * source.nbytes / min(seconds), products)
