"""chol's public functions for tracers, and for arrays that lie on several devices."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from chol import _eager, _traced
from chol._arguments import computed_dtype
from chol._bridges import jax as bridge
from chol._bridges.array_like import ArrayLikeHost
from chol._bridges.native import packages_of
from chol._namespace import Spec
from chol.jax._primitives import Namespace


class _Framework(Namespace):
    def describe(self, array: Any, name: str) -> Spec:
        array = _as_array(array, name)
        bridge.check_dtype(array, name)
        return Spec(array.shape, array.dtype)

    def astype(self, array: Any, dtype: np.dtype[Any]) -> Any:
        return _as_array(array, "an argument").astype(dtype)


def _as_array(array: Any, name: str) -> Any:
    """Beside a tracer, a NumPy array or a list is a constant, in the precision that JAX gives it."""
    if isinstance(array, jax.core.Tracer):
        return array
    packages = packages_of(array.__class__)
    if "numpy" not in packages and packages & {"jax", "jaxlib", "torch", "cupy"}:
        bridge.check_concrete(array, name)
        return array
    constant = ArrayLikeHost().take(array, name)
    return jnp.asarray(constant.astype(jax.dtypes.canonicalize_dtype(computed_dtype(constant, name))))


class _Functions(_traced.Functions):
    def cholesky(self, a: Any, **options: Any) -> Any:
        factor, info = self.cholesky_ex(a, **options)
        if not isinstance(factor, jax.core.Tracer):  # under a bare `grad`, `info` is concrete all the same
            whole = info if info.is_fully_addressable else process_allgather(info, tiled=True)
            _eager.raise_on_failure(np.asarray(whole))
        return factor


FUNCTIONS = _Functions(_Framework())
