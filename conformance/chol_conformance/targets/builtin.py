"""The built-in targets. Each contract is what that implementation's own documentation promises."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import chol
from chol_conformance.cases.case import Operation, Scenario, Triangle
from chol_conformance.contract import Contract, Failure, NonFinite, Reads
from chol_conformance.targets.target import Device, Target

_FACTOR = (Operation.FACTOR,)
_FACTOR_AND_SOLVE = (Operation.FACTOR, Operation.SOLVE)
_THREADS = (Scenario.PLAIN, Scenario.THREADS)
_STREAMS = (*_THREADS, Scenario.STREAM)
_GRAPHS = (*_STREAMS, Scenario.GRAPH)
_ALIASING = (Scenario.IN_PLACE, Scenario.OVERLAP)


def builtin_targets() -> Iterator[Target]:
    for library in (_chol, _numpy, _scipy, _cusolver, _cupy, _torch, _jax, _mlx):
        yield from library()


def _chol() -> Iterator[Target]:
    for device, name, where, needs, scenarios in (
        (Device.CPU, "chol", "CPU", ("scipy",), _THREADS),
        (Device.CUDA, "chol-cuda", "GPU", ("cupy",), _GRAPHS),
    ):
        contract = Contract(
            operations=tuple(Operation),
            scenarios=scenarios + _ALIASING,
            failure=Failure.INFO,
            non_finite=NonFinite.FAILS,
            ignores_imaginary_diagonal=True,
            fills_failure_with_nan=True,
        )
        yield Target(name, f"chol on the {where}", "chol", contract, device, needs, "auto")
        factor_only = replace(contract, operations=_FACTOR)  # solve and inverse take no method
        for method in chol.METHODS[device.value]:
            about = f"chol on the {where}, method={method!r}"
            yield Target(f"{name}-{method}", about, "chol", factor_only, device, needs, method)


def _numpy() -> Iterator[Target]:
    yield Target("numpy", "numpy.linalg.cholesky", "numpy", Contract(failure=Failure.RAISES))


def _scipy() -> Iterator[Target]:
    contract = Contract(
        operations=tuple(Operation),
        scenarios=(Scenario.PLAIN, Scenario.IN_PLACE),
        empty_batches=False,
        failure=Failure.RAISES,
        non_finite=NonFinite.REJECTS,
    )
    yield Target("scipy", "scipy.linalg.cholesky, cho_solve and potri", "scipy", contract, needs=("scipy",))


def _cusolver() -> Iterator[Target]:
    contract = Contract(
        scenarios=_GRAPHS,
        empty_batches=False,
        failure=Failure.INFO,
        zeroes_other_triangle=False,
        keeps_leading_block=False,
    )
    single = replace(contract, dtypes=("float32", "complex64"))
    double = replace(contract, dtypes=("float64", "complex128"))
    for routine, about, promise in (
        ("xpotrf", "Xpotrf and Xpotrs", replace(contract, operations=_FACTOR_AND_SOLVE)),
        ("potrf", "legacy potrf and potri", replace(contract, operations=(*_FACTOR, Operation.INVERSE))),
        ("batched", "potrfBatched and potrsBatched", replace(contract, operations=_FACTOR_AND_SOLVE)),
        ("xpotrf-bf16x9", "Xpotrf, float32 emulated in BF16", single),
        ("xpotrf-fixedpoint", "Xpotrf, float64 emulated in fixed point", double),
    ):
        about = f"bare cuSOLVER {about}; the triangle is the fill mode"
        yield Target(f"cusolver-{routine}", about, "cusolver", promise, Device.CUDA, ("cupy",), routine)


def _cupy() -> Iterator[Target]:
    contract = Contract(
        triangles=(Triangle.LOWER,), operations=_FACTOR_AND_SOLVE, scenarios=_STREAMS, failure=Failure.RAISES
    )
    about = "cupy.linalg.cholesky under errstate(linalg='raise'), and cho_solve"
    yield Target("cupy", about, "cupy", contract, Device.CUDA, ("cupy",))


def _torch() -> Iterator[Target]:
    cpu = Contract(operations=tuple(Operation), failure=Failure.INFO, factor_reads=Reads.BOTH)
    cuda = replace(cpu, scenarios=_GRAPHS)
    about, needs = "torch.linalg.cholesky_ex, cholesky_solve and cholesky_inverse", ("torch",)
    yield Target("torch", about, "torch", cpu, Device.CPU, needs)
    yield Target("torch-cuda", f"{about} on CUDA", "torch", cuda, Device.CUDA, needs)
    single = replace(cuda, dtypes=("float32", "complex64"))
    yield Target(
        "torch-cuda-tf32", "torch-cuda with TF32 allowed", "torch", single, Device.CUDA, needs, "tf32"
    )


def _jax() -> Iterator[Target]:
    cpu = Contract(
        operations=_FACTOR_AND_SOLVE, reads=Reads.BOTH, failure=Failure.NAN, keeps_leading_block=False
    )
    about, needs = "jax.numpy.linalg.cholesky and cho_solve", ("jax",)
    yield Target("jax", about, "jax", cpu, Device.CPU, needs)
    yield Target("jax-cuda", f"{about} on CUDA", "jax", replace(cpu, scenarios=_THREADS), Device.CUDA, needs)


def _mlx() -> Iterator[Target]:
    cpu = Contract(
        dtypes=("float32", "float64"),
        operations=(Operation.FACTOR, Operation.INVERSE),
        factor_reads=Reads.BOTH,
        failure=Failure.UNDEFINED,
        non_finite=NonFinite.UNDEFINED,
        keeps_leading_block=False,
    )
    gpu = replace(cpu, dtypes=("float32",), scenarios=_THREADS)
    about, needs = "mlx.core.linalg.cholesky and cholesky_inv", ("mlx",)
    yield Target("mlx", about, "mlx", cpu, Device.CPU, needs)
    yield Target("mlx-cuda", f"{about} on CUDA", "mlx", gpu, Device.CUDA, needs)
    yield Target("mlx-metal", f"{about} on Metal", "mlx", gpu, Device.METAL, needs)
