"""Cholesky factorization with one contract on the CPU and on CUDA GPUs.

Importing this package loads neither SciPy nor any GPU library.
"""

from chol._plan import METHODS, Plan
from chol._solver import cholesky, cholesky_ex, inverse, plan, solve
from chol.errors import (
    CholError,
    DeviceError,
    InputError,
    InputTypeError,
    NotPositiveDefiniteError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedMethodError,
)

__version__ = "0.1.0"

__all__ = [
    "METHODS",
    "CholError",
    "DeviceError",
    "InputError",
    "InputTypeError",
    "NotPositiveDefiniteError",
    "OutOfMemoryError",
    "Plan",
    "UnavailableError",
    "UnsupportedMethodError",
    "cholesky",
    "cholesky_ex",
    "inverse",
    "plan",
    "solve",
]
