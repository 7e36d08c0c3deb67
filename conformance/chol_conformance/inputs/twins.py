"""Look-alikes of an input. A target that keys state on part of its input takes one for the other."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from chol_conformance.inputs.family import Families, Family, Maker
from chol_conformance.model.outcome import Array


def _but_for_one_entry(a: Array) -> Array:
    """One inner entry of the last member changes sign, as does its mirror image. Every norm stays."""
    twin = a.copy()
    last = twin[(-1,) * (a.ndim - 2)]
    m, n = last.shape
    i, j = max(m - 2, m // 2), n // 3
    last[i, j] *= -1
    if m == n and i != j:
        last[j, i] *= -1
    return twin


def _nearly(a: Array) -> Array:
    """Equal in single precision if it is double, and to `allclose` or in half precision if it is single."""
    twin: Array = a * (1 + (2.0**-14 if np.finfo(a.dtype).bits == 32 else 2.0**-32))
    return twin


def _rearranged(a: Array) -> Array:
    """Reflected in the antidiagonal: the same entries in each triangle, so the same sums."""
    return np.flip(a, (-2, -1)).swapaxes(-2, -1) if a.shape[-2] == a.shape[-1] else np.flip(a, -2)


def _conjugated(a: Array) -> Array:
    """The same real part."""
    return a.conj()


TWINS: dict[str, Callable[[Array], Array]] = {
    "after-twin": _but_for_one_entry,
    "after-near-twin": _nearly,
    "after-rearranged": _rearranged,
    "after-conjugate": _conjugated,
}


def after_twins(make: Maker) -> Families:
    """For each kind of look-alike, a family of the matrices of `make` that follow a call on it."""
    return Families({name: Family(make, sharp=True, twin=twin) for name, twin in TWINS.items()})
