"""Cholesky: factoring, and solving and inverting with the factor."""

from chol_conformance.operations.cholesky.factor import Factor
from chol_conformance.operations.cholesky.systems import Inverse, Solve

__all__ = ["Factor", "Inverse", "Solve"]
