"""How many times faster than the usual library chol sets out to be. The shapes are the default benchmark."""

from __future__ import annotations

from dataclasses import dataclass

from chol_conformance.bench.workload import RANK_ONE, Workload
from chol_conformance.model.case import Operation

# By (batch, n): over torch.linalg.cholesky_ex, for float32 and the lower triangle, on an H100 or H200.
_OVER_TORCH = {
    (1048576, 4): 25.0,
    (262144, 8): 12.0,
    (65536, 16): 6.0,
    (16384, 32): 5.0,
    (4096, 64): 3.5,
    (1024, 128): 2.0,
    (256, 256): 1.3,
    (64, 512): 1.15,
    (16, 1024): 1.15,
    (4, 2048): 2.2,
    (8, 4096): 2.1,
    (1, 2048): 0.95,
    (1, 8192): 1.05,
    (16, 8): 1.0,  # the cost of a call
}

# On PyTorch's own tensors, for every operation.
_ON_TENSORS = {(16, 8): 2.0, (4096, 32): 5.0, (1024, 64): 5.0}
_LEAST_ON_TENSORS = 0.95

GPU_SHAPES = tuple(_OVER_TORCH | _ON_TENSORS)
CPU_SHAPES = (
    *((100_000, 2), (100_000, 4), (10_000, 4), (10_000, 8), (1000, 16), (1000, 32), (1000, 64)),
    *((500, 4), (500, 8), (500, 16), (500, 32), (500, 64)),
    *((1, 3), (1, 256), (1, 1024)),
)
# The CPU's goals are over the fastest of these, on one thread.
CPU_PEERS = ("numpy", "scipy", "torch", "jax")

Shape = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Sweep:
    """All that `--all-goals` times on a device, for each operation in float32 and float64."""

    targets: tuple[str, ...]
    rows: dict[str, tuple[Shape, ...]]  # of the summary

    @property
    def shapes(self) -> list[Shape]:
        return [shape for row in self.rows.values() for shape in row]


def _of(batch: int, *sizes: int) -> tuple[Shape, ...]:
    return tuple((batch, n) for n in sizes)


CPU_SWEEP = Sweep(
    ("chol", *CPU_PEERS),
    {
        "1000 x 1 to 32, every n": _of(1000, *range(1, 33)),
        "10000 x 4 and 16": _of(10_000, 4, 16),
        "1000 x 33 to 64": _of(1000, 33, 40, 48, 64),
        "4 x 16 to 16 x 256": ((4, 16), (16, 8), (100, 100), (16, 256)),
        "1 x 3": _of(1, 3),
        "1 x 10 to 100": _of(1, 10, 30, 100),
        "1 x 300 and 1000": _of(1, 300, 1000),
    },
)
GPU_SWEEP = Sweep(
    ("chol-torch-cuda", "torch-cuda"),
    {
        **{f"{batch} x {n}": ((batch, n),) for batch, n in _ON_TENSORS},
        "1048576 x 4 to 1024 x 128": tuple(shape for shape in _OVER_TORCH if shape[0] >= 1024),
        "256 x 256 to 4 x 2048": ((256, 256), (64, 512), (16, 1024), (4, 2048)),
        "1 x 3 to 128": _of(1, 3, 32, 64, 100, 128),
        "1 x 200 to 4096": _of(1, 200, 256, 384, 512, 1024, 2048, 4096),
    },
)


def goal(workload: Workload, target: str, baseline: str) -> float | None:
    """The least ratio of the baseline's time to the target's, where one is set."""
    if workload.dtype not in ("float32", "float64"):
        return None
    if (target, baseline) == ("chol-cuda", "torch-cuda"):
        return _over_torch(workload)
    if (target, baseline) == ("chol-torch-cuda", "torch-cuda"):
        return _on_tensors(workload)
    if target == "chol" and baseline in CPU_PEERS:
        return _over_cpu_peers(workload)
    return None


def has_error_goal(workload: Workload) -> bool:
    return workload.input != RANK_ONE and workload.dtype == "float32" and 256 <= workload.n <= 16384


def most_error(of_torch: float) -> float:
    """In units of u."""
    return max(2 * of_torch, 32.0)


def _over_torch(workload: Workload) -> float | None:
    if workload.operation is not Operation.FACTOR:
        return 1.0
    ratio = _OVER_TORCH.get((workload.batch, workload.n))
    if ratio is None or (workload.dtype == "float32" and not workload.upper):
        return ratio
    return max(ratio * 2 / 3, 0.95)


def _on_tensors(workload: Workload) -> float:
    to_factor = _over_torch(workload) if workload.operation is Operation.FACTOR else None
    return _ON_TENSORS.get((workload.batch, workload.n)) or to_factor or _LEAST_ON_TENSORS


def _over_cpu_peers(workload: Workload) -> float:
    if workload.batch < 1000 or workload.n > 64:
        return 0.9
    return 3.0 if workload.n <= 32 else 1.5
