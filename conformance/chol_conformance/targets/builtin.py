"""The built-in targets. Each contract is what that implementation's own documentation promises."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import chol
from chol_conformance.model.case import ALIASING, DTYPES, Operation, Scenario, Triangle
from chol_conformance.model.contract import Contract, Failure, NonFinite, Reads
from chol_conformance.targets.bare import nvidia_targets
from chol_conformance.targets.target import Device, Target

_THREADS = (Scenario.PLAIN, Scenario.THREADS)
_STREAMS = (*_THREADS, Scenario.STREAM)
_GRAPHS = (*_STREAMS, Scenario.GRAPH)
_DECOMPOSITIONS = ("lu", "qr", "eigh", "svd")
_GRADIENT = "cholesky-gradient"


def builtin_targets() -> Iterator[Target]:
    for library in (_chol, _numpy, _scipy, nvidia_targets, _cupy, _torch, _jax, _mlx):
        yield from library()


def _chol() -> Iterator[Target]:
    for device, name, where, needs, scenarios in (
        (Device.CPU, "chol", "CPU", ("scipy",), _THREADS),
        (Device.CUDA, "chol-cuda", "GPU", ("cupy",), _GRAPHS),
    ):
        contract = Contract(
            operations=tuple(Operation),
            scenarios=scenarios + ALIASING,
            failure=Failure.INFO,
            non_finite=NonFinite.FAILS,
            ignores_imaginary_diagonal=True,
            fills_failure_with_nan=True,
            broadcasts=True,
        ).including("triangular-solve", _GRADIENT, scenarios=scenarios)
        yield Target(name, f"chol on the {where}", "chol", contract, device, needs, "auto")
        factor_only = replace(
            contract, operations=(Operation.FACTOR,), departures=()
        )  # no other takes a method
        for method in chol.METHODS[device.value]:
            about = f"chol on the {where}, method={method!r}"
            yield Target(f"{name}-{method}", about, "chol", factor_only, device, needs, method)
    about = "chol on the GPU, on PyTorch tensors"
    contract = contract.including(_GRADIENT, scenarios=_STREAMS)
    yield Target("chol-torch-cuda", about, "chol", contract, Device.CUDA, ("torch",), "auto", "torch")


def _numpy() -> Iterator[Target]:
    yield Target(
        "numpy", "numpy.linalg", "numpy", Contract(failure=Failure.RAISES).including("qr", "eigh", "svd")
    )


def _scipy() -> Iterator[Target]:
    contract = (
        Contract(
            scenarios=(Scenario.PLAIN, Scenario.IN_PLACE),
            empty_batches=False,
            failure=Failure.RAISES,
            non_finite=NonFinite.REJECTS,
            lacks=("right",),
        )
        .including("solve", "triangular-solve", *_DECOMPOSITIONS)
        .including("inverse", batches=False, empty_matrices=False)
    )
    yield Target("scipy", "scipy.linalg", "scipy", contract, needs=("scipy",))


def _cupy() -> Iterator[Target]:
    contract = (
        Contract(scenarios=_STREAMS, failure=Failure.RAISES, lacks=("right",))
        .including("factor", "solve", triangles=(Triangle.LOWER,))
        .including("triangular-solve", *_DECOMPOSITIONS)
        .including("lu", batches=False)
    )
    about = "cupy.linalg under errstate(linalg='raise'), and cupyx"
    yield Target("cupy", about, "cupy", contract, Device.CUDA, ("cupy",))


def _torch() -> Iterator[Target]:
    def contract(*scenarios: Scenario) -> Contract:
        base = Contract(scenarios=scenarios, failure=Failure.INFO, factor_reads=Reads.BOTH)
        return base.including("solve", "inverse", "triangular-solve", *_DECOMPOSITIONS, _GRADIENT)

    # Only cholesky_ex promises not to wait for the device.
    cuda, needs = contract(*_STREAMS).including("factor", scenarios=_GRAPHS), ("torch",)
    yield Target("torch", "torch.linalg", "torch", contract(Scenario.PLAIN), Device.CPU, needs)
    on_cuda = Target("torch-cuda", "torch.linalg on CUDA", "torch", cuda, Device.CUDA, needs)
    yield on_cuda
    served = tuple(each for each in cuda.operations if each not in _DECOMPOSITIONS)
    about = "torch-cuda after chol.torch.install()"
    yield Target(
        "torch-installed-cuda",
        about,
        "torch",
        replace(cuda, operations=served),
        Device.CUDA,
        needs,
        "installed",
    )
    single = on_cuda.promising(dtypes=("float32", "complex64"))
    cholesky = replace(single.contract, operations=tuple(Operation))
    yield replace(
        single,
        name="torch-cuda-tf32",
        description="torch-cuda with TF32 allowed",
        contract=cholesky,
        option="tf32",
    )


def _jax() -> Iterator[Target]:
    contract = (
        Contract(reads=Reads.BOTH, failure=Failure.NAN, keeps_leading_block=False)
        .including("solve", _GRADIENT)
        .including("triangular-solve", *_DECOMPOSITIONS, reads=Reads.NAMED)
    )
    cpu = Target("jax", "jax.numpy.linalg and jax.scipy.linalg", "jax", contract, Device.CPU, ("jax",))
    yield cpu
    cuda = cpu.promising(scenarios=_THREADS)
    yield replace(cuda, name="jax-cuda", description=f"{cpu.description} on CUDA", device=Device.CUDA)


def _mlx() -> Iterator[Target]:
    contract = (
        Contract(
            dtypes=DTYPES[:2],
            factor_reads=Reads.BOTH,
            failure=Failure.UNDEFINED,
            non_finite=NonFinite.UNDEFINED,
            keeps_leading_block=False,
            lacks=("right", "adjoint", "unit"),
        )
        .including("inverse", "triangular-solve")
        .including(*_DECOMPOSITIONS, failure=Failure.REPORTS, non_finite=NonFinite.NAN_FAILS)
        .including("eigh", "svd", dtypes=DTYPES[:3])
    )
    cpu = Target("mlx", "mlx.core.linalg", "mlx", contract, Device.CPU, ("mlx",))
    yield cpu
    gpu = cpu.promising(dtypes=("float32",), scenarios=_THREADS)
    yield replace(gpu, name="mlx-cuda", description=f"{cpu.description} on CUDA", device=Device.CUDA)
    yield replace(gpu, name="mlx-metal", description=f"{cpu.description} on Metal", device=Device.METAL)
