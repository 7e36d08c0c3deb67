"""Compiling kernels with NVRTC, through CuPy and its disk cache."""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from chol._kernels.sources import source


@functools.cache
def kernel(file: str, name: str, dtype: np.dtype[Any], **constants: int) -> Any:
    """A kernel of `chol._kernels`. It is compiled for a device when it first runs there."""
    return cupy.RawKernel(source(file, dtype, **constants), name, options=("-std=c++17",))
