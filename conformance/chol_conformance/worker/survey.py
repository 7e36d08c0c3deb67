"""The environment that a worker really runs in."""

from __future__ import annotations

import os
import platform
import sys
from pathlib import Path
from typing import Any

from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.target import Device
from chol_conformance.worker.paths import without_absolute_paths

_PACKAGES = ("chol", "numpy", "scipy", "cupy", "torch", "jax", "jaxlib", "mlx.core")

# Named one by one: a prefix such as CUDA_ would also let a token or a host name into a record.
_VARIABLES = (
    "CHOL_CUSOLVER", "LD_LIBRARY_PATH", "LD_PRELOAD", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
    "OPENBLAS_CORETYPE", "MKL_NUM_THREADS", "MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS", "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES", "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING", "CUDA_FORCE_PTX_JIT", "NVIDIA_TF32_OVERRIDE", "CUBLAS_WORKSPACE_CONFIG",
    "CUBLAS_EMULATION_STRATEGY", "CUBLAS_EMULATE_SINGLE_PRECISION", "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUPY_TF32", "CUPY_ACCELERATORS", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "TORCH_LINALG_PREFER_CUSOLVER",
    "ATEN_CPU_CAPABILITY", "XLA_FLAGS", "JAX_DEFAULT_MATMUL_PRECISION", "MLX_ENABLE_TF32",
    "MLX_USE_CUDA_GRAPHS",
)  # fmt: skip


def survey(adapter: Adapter) -> dict[str, Any]:
    """The fields of an `Environment`, with those of a `Library` as a tuple. The parent builds the two."""
    import chol.cuda

    mapped = chol.cuda.mapped()
    uses_gpu = adapter.target.device is Device.CUDA or (
        adapter.target.library == "function" and any(library.name == "cuda" for library in mapped)
    )
    gpu = next(iter(chol.cuda.devices()), None) if uses_gpu else None
    packages = [
        (name.partition(".")[0], str(sys.modules[name].__version__))
        for name in _PACKAGES
        if hasattr(sys.modules.get(name), "__version__")
    ]
    return {
        "python": platform.python_version(),
        "platform": f"{sys.platform}-{platform.machine()}",
        "libraries": [
            *packages,
            *filter(None, map(_origin, adapter.imports())),
            *((x.name, x.version, x.distribution, x.relative_path) for x in mapped),
        ],
        "cuda": chol.cuda.mapped_release(),
        "gpu": gpu and gpu.name,
        "driver": gpu and gpu.driver,
        "threads": _threads(),
        "variables": {
            name: without_absolute_paths(os.environ[name]) for name in _VARIABLES if name in os.environ
        },
    }


def _origin(name: str) -> tuple[str, str | None, str | None, str] | None:
    """Where a module came from. It has a distribution only if that distribution's RECORD lists its file."""
    from chol.cuda.provenance import owner

    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name in (*sys.stdlib_module_names, *_PACKAGES, "threadpoolctl") or name.startswith("_sysconfigdata"):
        return None
    if spec is None or spec.name != name or not spec.has_location:
        return None
    file = Path(spec.origin).absolute()
    if wheel := owner(file):
        return name, wheel.version, wheel.distribution, file.relative_to(wheel.root).as_posix()
    if file.is_relative_to(Path.cwd()):
        return name, None, None, f"./{file.relative_to(Path.cwd()).as_posix()}"
    return name, None, None, f"{name}/{file.name}" if spec.submodule_search_locations else file.name


def _threads() -> int | None:
    try:
        import threadpoolctl
    except ImportError:
        return None
    return max((pool["num_threads"] for pool in threadpoolctl.threadpool_info()), default=None)
