"""Random numbers that are the same bits on every machine and NumPy version.

NumPy promises that PCG64's raw stream never changes, and promises nothing of its distributions.
"""

from __future__ import annotations

import hashlib
import math

import numpy as np

from chol_conformance.model.outcome import Array


class Draws:
    """A stream seeded by a name. `entries` are complex where `is_complex` is set."""

    def __init__(self, name: str, *, is_complex: bool = False) -> None:
        self.is_complex = is_complex
        self._bits = np.random.PCG64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:16]))

    def uniform(self, *shape: int) -> Array:
        """Real numbers in [-1, 1), with all 53 bits random."""
        raw = self._bits.random_raw(math.prod(shape)).view(np.int64)
        values: Array = (raw >> 11) * 2.0**-52
        return values.reshape(shape)

    def below(self, stop: int, *shape: int) -> Array:
        """Integers in [0, stop)."""
        raw = self._bits.random_raw(math.prod(shape))
        values: Array = ((raw >> np.uint64(1)).view(np.int64) % stop).reshape(shape)
        return values

    def entries(self, *shape: int) -> Array:
        """Matrix entries whose real and imaginary parts are uniform in [-1, 1)."""
        if self.is_complex:
            return self.uniform(*shape, 2).view(np.complex128)[..., 0]
        return self.uniform(*shape)

    def whole_entries(self, limit: int, *shape: int) -> Array:
        """Matrix entries whose parts are whole numbers in [-limit, limit], for a limit up to 2^15."""
        parts = math.prod(shape) * (1 + self.is_complex)
        raw = self._bits.random_raw(-(-parts // 4)).astype("<u8", copy=False).view("<i2")[:parts]
        values: Array = raw * (limit / 2**15)
        np.rint(values, out=values)
        return values.view(complex if self.is_complex else float).reshape(shape)
