"""The targets that call a routine directly: each of NVIDIA's algorithms by itself, and any LAPACK."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from chol_conformance.model.case import Operation, Scenario
from chol_conformance.model.contract import Contract, Failure
from chol_conformance.targets.target import Device, Target

_STREAMS = (Scenario.PLAIN, Scenario.THREADS, Scenario.STREAM)
_GRAPHS = (*_STREAMS, Scenario.GRAPH)
_BARE = Contract(
    empty_batches=False,
    failure=Failure.INFO,
    zeroes_other_triangle=False,
    keeps_leading_block=False,
    lacks=("vector", "one-side", "one-factor"),
)
_OPERATIONS = {
    "potrf": "factor", "potrs": "solve", "potri": "inverse", "trsm": "triangular-solve",
    "getrf": "lu", "geqrf": "qr", "orgqr": "qr", "syevd": "eigh", "gesvd": "svd",
}  # fmt: skip

# The limits that NVIDIA's documentation states.
_NOT_WIDE = {"aspects": ("square", "tall")}
_LIMITS: dict[str, dict[str, Any]] = {
    "getrfBatched": {"aspects": ("square",)},
    "Xgesvd": _NOT_WIDE,
    "gesvd": _NOT_WIDE,
    "gesvdjBatched": {"max_n": 32},
}
_CAPTURED = ("Xpotrf", "potrf", "potrfBatched", "trsm", "trsmBatched", "getrfBatched")


@functools.cache
def routine_table() -> dict[str, dict[str, dict[str, Any]]]:
    with (Path(__file__).with_name("libraries") / "routines.toml").open("rb") as file:
        return tomllib.load(file)


def operation_of(row: dict[str, Any]) -> str:
    """The operation that a row of the table serves."""
    return _OPERATIONS[row["step"]]


def nvidia_targets() -> Iterator[Target]:
    yield _nvidia("xpotrf", "Xpotrf", "Xpotrs")
    yield _nvidia("potrf", "potrf", "potri")
    yield _nvidia("batched", "potrfBatched", "potrsBatched")
    for name, how, math_mode, dtypes in (
        ("bf16x9", "float32 emulated in BF16", 2, ("float32", "complex64")),
        ("fixedpoint", "float64 emulated in fixed point", 4, ("float64", "complex128")),
    ):
        plain = _nvidia(f"xpotrf-{name}", "Xpotrf").promising(dtypes=dtypes)
        setting = {**plain.setting, "math_mode": math_mode}
        yield replace(plain, description=f"bare cuSOLVER Xpotrf, {how}", binding=setting)
    for routine, row in routine_table()["nvidia"].items():
        if not row["step"].startswith("po"):
            needs = ["geqrf"] * (routine == "orgqr")
            yield _nvidia(routine.replace("Batched", "-batched").lower(), *needs, routine)


def _nvidia(option: str, *names: str) -> Target:
    rows = [routine_table()["nvidia"][name] for name in names]
    contract = replace(_BARE, operations=(), scenarios=_STREAMS)
    for name, row in zip(names, rows, strict=True):
        scenarios = _GRAPHS if name in _CAPTURED else _STREAMS
        contract = contract.including(operation_of(row), scenarios=scenarios, **_LIMITS.get(name, {}))
    maker = "cuBLAS" if rows[0]["symbol"].startswith("cublas") else "cuSOLVER"
    return Target(
        f"{maker.lower()}-{option}",
        f"bare {maker} {' and '.join(names)}",
        "cusolver",
        contract,
        Device.CUDA,
        ("cupy",),
        option,
        binding={"routines": {row["step"]: row for row in rows}},
    )


def lapack_target(name: str, path: str) -> Target:
    contract = replace(_BARE, operations=tuple(dict.fromkeys(map(Operation, _OPERATIONS.values()))))
    binding = {"path": path, "routines": routine_table()["lapack"]}
    return Target(name, "your LAPACK", "lapack", contract, option=path, binding=binding)
