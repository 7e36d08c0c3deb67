"""Inputs on which rounding errors show, unlike `I + x x^H`.

They are built on the device, with the operators that every library has. The host only draws random numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from chol_conformance.bench.workload import Workload
from chol_conformance.targets.arrays.interface import Arrays, Native

# A normal variate for each value of a byte. As small whole numbers, their products and sums are exact in
# float32 up to n = 250,000, even for a library that multiplies in TF32.
_NORMAL = np.array([round(NormalDist(0, 8).inv_cdf((byte + 0.5) / 256)) for byte in range(256)], np.int8)


class _Materials:
    def __init__(self, arrays: Arrays, workload: Workload) -> None:
        self.n, self.upload = workload.n, arrays.upload
        self.batch = (workload.batch,) if workload.batch > 1 else ()
        self.random = np.random.default_rng(workload.n)
        self.rows, self.columns = (self.upload(i.astype(np.int32)) for i in np.ogrid[: self.n, : self.n])
        self._real = np.finfo(workload.dtype).dtype

    def real(self, values: ArrayLike) -> Native:
        return self.upload(np.array(values, self._real, order="C", ndmin=2))

    def diagonal(self, value: float) -> Native:
        return self.real(value) * (self.rows == self.columns)


def _wishart(m: _Materials) -> Native:
    """G G^T / n, for n + 64 normal columns."""
    draws = m.random.integers(256, size=(*m.batch, m.n, m.n + 64), dtype=np.uint8)
    g = m.real(1) * m.upload(_NORMAL[draws])
    return (g @ g.swapaxes(-1, -2)) * m.real(1 / (m.n * _NORMAL.var()))


def _gaussian_kernel(m: _Materials) -> Native:
    """exp(-|x - y|^2 / 0.1) + 0.001 I, on points of the unit cube."""
    points = m.random.random((3, *m.batch, m.n))
    squares = sum((m.real(x[..., None]) - m.real(x[..., None, :])) ** 2 for x in points)
    return m.real(2) ** (squares * m.real(-math.log2(math.e) / 0.1)) + m.diagonal(0.001)


def _equicorrelated(m: _Materials) -> Native:
    """0.9 + 0.1 I."""
    return m.real(0.9) + m.diagonal(0.1)


def _brownian(m: _Materials) -> Native:
    """min(s, t) + 0.01 I, for s and t from 1 / n to 1."""
    times = np.arange(1, m.n + 1) / m.n
    least = m.real(times[:, None]) * (m.rows < m.columns) + m.real(times) * (m.rows >= m.columns)
    return least + m.diagonal(0.01)


COVARIANCES: dict[str, Callable[[_Materials], Native]] = {
    "wishart": _wishart,
    "gaussian-kernel": _gaussian_kernel,
    "equicorrelated": _equicorrelated,
    "brownian": _brownian,
}


def covariances(arrays: Arrays, workload: Workload, copies: int) -> list[Native]:
    """The workload's input, which is real and symmetric in any dtype."""
    materials = _Materials(arrays, workload)
    a = COVARIANCES[workload.input](materials)
    ones = arrays.upload(np.ones((*materials.batch, 1, 1), workload.dtype))
    built = [a * ones for _ in range(copies)]
    for array in built:
        arrays.wait(array)
    return built
