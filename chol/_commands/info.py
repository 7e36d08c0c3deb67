"""Show the libraries that chol really loads, the GPU and its driver, or why there is no GPU path."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib.metadata
import json
import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec

from chol import __version__, _native, cuda
from chol._cpu import engines
from chol.cuda import pins
from chol.errors import ExitCode, UnavailableError
from chol.text import printable

FORMAT = 1


@dataclass(frozen=True, slots=True)
class _Blas:
    name: str
    version: str | None
    threads: int
    path: str


@dataclass(frozen=True, slots=True)
class _Report:
    chol: str
    python: str
    platform: str
    packages: dict[str, str]
    blas: tuple[_Blas, ...]
    instruction_set: str | None
    why_no_extension: str | None
    devices: tuple[cuda.Device, ...]
    cuda_release: str | None
    libraries: tuple[cuda.LoadedLibrary, ...]
    link: str | None
    load_error: str | None
    why_no_gpu: str | None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument("--require-gpu", action="store_true", help="exit 3 if there is no GPU path")


def execute(args: argparse.Namespace) -> int:
    report = _gather()
    if args.json:
        print(json.dumps({"format": FORMAT, **dataclasses.asdict(report)}, indent=2, default=str))
    else:
        print("\n".join(map(printable, _lines(report))))
    return ExitCode.ENVIRONMENT if args.require_gpu and report.why_no_gpu else ExitCode.OK


def _gather() -> _Report:
    import scipy.linalg  # noqa: F401 (maps the BLAS that the CPU path calls)
    import threadpoolctl

    libraries, load_error = None, None
    try:
        libraries = cuda.load()
    except UnavailableError as error:
        load_error = str(error)
    names = ["numpy", "scipy", "cupy", *(entry.cupy_distribution for entry in pins.table().values())]
    return _Report(
        chol=__version__,
        python=f"{platform.python_version()} at {sys.executable}",
        platform=f"{platform.system()} {platform.machine()}",
        packages=dict(_versions(names)),
        blas=tuple(
            _Blas(pool["internal_api"], pool["version"], pool["num_threads"], pool["filepath"])
            for pool in threadpoolctl.threadpool_info()
            if pool["user_api"] == "blas"
        ),
        instruction_set=engines.instruction_set(),
        why_no_extension=_native.WHY_MISSING,
        devices=cuda.devices(),
        cuda_release=libraries.release if libraries else None,
        libraries=libraries.loaded[::-1] if libraries else (),
        link=str(libraries.link) if libraries and libraries.link else None,
        load_error=load_error,
        why_no_gpu=cuda.why_unavailable(needs_cupy=_needs_cupy()),
    )


def _needs_cupy() -> bool:
    """A framework's arrays reach the GPU without it."""
    return find_spec("cupy") is not None or not (find_spec("torch") or find_spec("jax"))


def _versions(names: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            yield name, importlib.metadata.version(name)


def _extension(report: _Report) -> str:
    if report.why_no_extension:
        return f"missing, so there is no method 'simd' and the CPU is slower: {report.why_no_extension}"
    return f"loaded; method 'simd' runs its {report.instruction_set} kernels"


def _lines(report: _Report) -> Iterator[str]:
    yield f"chol {report.chol} on {report.platform}, Python {report.python}"
    yield ", ".join(f"{name} {version}" for name, version in report.packages.items())
    yield from ("", "C++ extension", f"  {_extension(report)}", "", "BLAS")
    for blas in report.blas:
        threads = f"{blas.threads} thread{'s' * (blas.threads != 1)}"
        yield f"  {blas.name} {blas.version or '(version unknown)'}, {threads}: {blas.path}"
    if not report.blas:
        yield "  not identified"
    yield from (
        "",
        f"CUDA libraries (CUDA {report.cuda_release})" if report.cuda_release else "CUDA libraries",
    )
    for library in report.libraries:
        yield f"  {library.name:<9} {library.version or '?':<11} via {library.source}: {library.path}"
    if report.link:
        yield f"  cuSOLVER's symbols are looked up through {report.link}"
    if report.load_error:
        yield f"  none: {report.load_error}"
    yield from ("", "GPU")
    for gpu in report.devices:
        yield "  {}: {}, compute capability {}.{}, {:.0f} GiB; driver {}, for CUDA up to {}.{}".format(
            gpu.index, gpu.name, *gpu.compute_capability, gpu.memory / 2**30, gpu.driver, *gpu.driver_cuda
        )
    if report.why_no_gpu:
        yield f"  no GPU path: {'see above' if report.why_no_gpu == report.load_error else report.why_no_gpu}"
