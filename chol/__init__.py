"""Cholesky factorization with one contract on the CPU and on CUDA GPUs.

Importing this package loads neither SciPy nor any GPU library.
"""

from chol._plan import METHODS, Plan
from chol._results import Factorization, JitteredFactorization
from chol._solver import (
    cholesky,
    cholesky_ex,
    cholesky_with_jitter,
    gaussian_log_density,
    inverse,
    logdet,
    plan,
    solve,
    solve_triangular,
)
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
    "Factorization",
    "InputError",
    "InputTypeError",
    "JitteredFactorization",
    "NotPositiveDefiniteError",
    "OutOfMemoryError",
    "Plan",
    "UnavailableError",
    "UnsupportedMethodError",
    "cholesky",
    "cholesky_ex",
    "cholesky_with_jitter",
    "gaussian_log_density",
    "inverse",
    "logdet",
    "plan",
    "solve",
    "solve_triangular",
]
