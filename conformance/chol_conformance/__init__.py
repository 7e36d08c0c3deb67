"""A conformance suite for Cholesky implementations. `target` declares what your own function promises."""

from chol_conformance.targets.declaration import target

__all__ = ["target"]
