"""What a formula may ask of an array library, and the few helpers that all formulas share.

Arrays themselves need arithmetic, comparisons, basic indexing, `mT`, `conj`, `real`, `shape`, `ndim`,
`reshape`, `sum`, `all` and `diagonal`, which NumPy, PyTorch and JAX spell alike.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from chol._primitives import Primitive

Array = Any
Shape = tuple[int, ...]


class Spec(NamedTuple):
    """All that the checks on arguments need of an array."""

    shape: Shape
    dtype: np.dtype[Any]


class Namespace(Protocol):
    def call(self, primitive: Primitive, *arguments: Any) -> tuple[Array, ...]:
        """Its results, given its operands and then its options."""

    def matmul(self, a: Array, b: Array) -> Array:
        """In full precision."""

    def tril(self, a: Array, k: int) -> Array:
        """By selection, so that NaN in the other triangle is dropped."""

    def eye(self, like: Array) -> Array:
        """One identity of the order, type and device of these matrices."""

    def where(self, mask: Array, a: Array, b: Array) -> Array: ...

    def log(self, a: Array) -> Array: ...

    def permute(self, a: Array, axes: Shape) -> Array: ...

    def broadcast_to(self, a: Array, shape: Shape) -> Array: ...

    def is_complex(self, a: Array) -> bool: ...


def broadcast(first: Shape, second: Shape) -> Shape:
    """Of two shapes that are known to broadcast. Unlike NumPy's, it takes symbolic lengths."""
    rank = max(len(first), len(second))
    first, second = _padded(first, rank), _padded(second, rank)
    return tuple([one if other == 1 else other for one, other in zip(first, second, strict=True)])


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def diagonal(a: Array) -> Array:
    return a.diagonal(0, -2, -1)


def hermitian_part(a: Array) -> Array:
    half = a * 0.5
    return half + adjoint(half)


def triangle(xp: Namespace, a: Array, upper: bool, k: int = 0) -> Array:
    """The named triangle, or with `k` = -1, what lies off its diagonal."""
    return xp.tril(a.mT, k).mT if upper else xp.tril(a, k)


def as_factor(xp: Namespace, a: Array, upper: bool) -> Array:
    """What is read of a Cholesky factor: the named triangle, with a real diagonal."""
    if not xp.is_complex(a):
        return triangle(xp, a, upper)
    return xp.where(xp.eye(a) == 0, triangle(xp, a, upper), diagonal(a).real[..., None])


def sum_to(a: Array, shape: Shape) -> Array:
    """The adjoint of broadcasting from `shape`."""
    axes = _shared_axes(a.shape, shape)
    return a.sum(axes).reshape(shape) if axes else a.reshape(shape)


def summed_outer(xp: Namespace, u: Array, v: Array, batch: Shape) -> Array:
    """`u v^H`, summed to `batch`. Members that are summed become more columns, so no product is stored."""
    rank, n = u.ndim, u.shape[-2]
    shared = _shared_axes(u.shape[:-2], batch)
    order = (*[axis for axis in range(rank - 1) if axis not in shared], *shared, rank - 1)
    shape = (*batch, n, math.prod([u.shape[axis] for axis in (*shared, -1)]))
    return xp.matmul(xp.permute(u, order).reshape(shape), adjoint(xp.permute(v, order).reshape(shape)))


def _shared_axes(shape: Shape, smaller: Shape) -> Shape:
    return tuple([axis for axis, length in enumerate(_padded(smaller, len(shape))) if length != shape[axis]])


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)
