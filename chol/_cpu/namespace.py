"""NumPy, as the formulas see it."""

from __future__ import annotations

from typing import Any

import numpy as np

from chol._namespace import Array, Shape
from chol._primitives import Primitive


class NumPy:
    def call(self, primitive: Primitive, *arguments: Any) -> tuple[Array, ...]:
        return primitive.on_cpu(*arguments)

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b

    def tril(self, a: Array, k: int) -> Array:
        return np.tril(a, k)

    def eye(self, like: Array) -> Array:
        return np.eye(like.shape[-1], dtype=like.dtype)

    def where(self, mask: Array, a: Array, b: Array) -> Array:
        return np.where(mask, a, b)

    def log(self, a: Array) -> Array:
        return np.log(a)

    def permute(self, a: Array, axes: Shape) -> Array:
        return a.transpose(axes)

    def broadcast_to(self, a: Array, shape: Shape) -> Array:
        return np.broadcast_to(a, shape)

    def is_complex(self, a: Array) -> bool:
        return bool(a.dtype.kind == "c")


NUMPY = NumPy()
