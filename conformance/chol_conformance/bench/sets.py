"""Named sets of factorizations. Their speed goals are for an H100 or H200, and replace the usual ones."""

from __future__ import annotations

from dataclasses import dataclass, field

from chol_conformance.bench.covariances import COVARIANCES
from chol_conformance.bench.goals import Shape
from chol_conformance.bench.workload import RANK_ONE, Workload
from chol_conformance.targets.target import Device


@dataclass(frozen=True, slots=True)
class NamedSet:
    name: str
    shapes: dict[str, dict[Shape, float | None]]  # by dtype, each with its least speed-up
    libraries: tuple[str, ...]  # chol is held to the fastest of these
    inputs: tuple[str, ...] = (RANK_ONE,)
    mean_goals: dict[str, float] = field(default_factory=dict)  # by dtype, for the geometric mean

    def rivals(self, device: Device) -> tuple[str, ...]:
        return tuple(name if device is Device.CPU else f"{name}-{device}" for name in self.libraries)

    def targets(self, device: Device) -> tuple[str, ...]:
        return ("chol" if device is Device.CPU else "chol-torch-cuda", *self.rivals(device))

    @property
    def has_speed_goals(self) -> bool:
        return bool(self.mean_goals) or any(any(each.values()) for each in self.shapes.values())

    def goal(self, workload: Workload) -> float | None:
        return self.shapes.get(workload.dtype, {}).get((workload.batch, workload.n))


def _single(goal: float | None, *sizes: int) -> dict[Shape, float | None]:
    return {(1, n): goal for n in sizes}


# Those of GPU MODE's Cholesky problem, whose score is the geometric mean of the times.
_GPU_MODE = (
    *((4096, 32), (1024, 64), (256, 128), (64, 256), (16, 512), (640, 512), (4, 1024), (60, 1024)),
    *((2, 2048), (8, 2048), (1, 4096), (2, 4096), (1, 8192), (1, 16384), (1, 32768)),
)
# An odd order has the goal of the power of two below it.
_LARGE = {
    "float32": _single(1.5, 1024, 1537, 2048, 3001, 4096, 6007)
    | _single(2.5, 8192, 12001)
    | _single(3, 16384, 32768),
    "float64": _single(1.4, 2048, 3001, 4096, 8192),
}
_ACCURACY = _single(None, 256, 512, 1024, 2048, 4096, 8192, 16384)

SETS = {
    each.name: each
    for each in (
        NamedSet("gpu-mode", {"float32": dict.fromkeys(_GPU_MODE)}, ("torch",), mean_goals={"float32": 5}),
        NamedSet("large", _LARGE, ("torch", "jax")),
        NamedSet("accuracy", {"float32": _ACCURACY}, ("torch",), tuple(COVARIANCES)),
    )
}
