"""Patterns of zeros that invite a shortcut, and that a careless test for them misreads."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from chol_conformance.inputs.family import Families, Family, Order
from chol_conformance.model.outcome import Array


def _offsets(order: Order) -> Array:
    """i - j, for each entry of each member."""
    return np.broadcast_to(np.subtract.outer(np.arange(order.m), np.arange(order.n)), order.shape)


def _stray(order: Order) -> Array:
    """One entry of the last member and its mirror image: off the band and, where it fits, off the border."""
    kept = np.zeros(order.shape, bool)
    if order.count and (k := min(order.m, order.n)) > 2:
        inner = int(k > 4)
        i = inner + 2 + int(order.draws.below(k - 2 - 2 * inner))
        j = inner + int(order.draws.below(i - 1 - inner))
        kept[-1, i, j] = kept[-1, j, i] = True
    return kept


def _blocks(order: Order) -> Array:
    width = max(2, order.n // 4)
    return np.broadcast_to(
        np.equal.outer(np.arange(order.m) // width, np.arange(order.n) // width), order.shape
    )


def _arrow(order: Order) -> Array:
    """The diagonal and the last row and column. The factors of its reverse would be dense."""
    border = np.logical_or.outer(np.arange(order.m) == order.m - 1, np.arange(order.n) == order.n - 1)
    kept: Array = (_offsets(order) == 0) | border
    return kept


def _checkerboard(order: Order) -> Array:
    """The diagonals beside the main one are empty, and those beyond are not."""
    kept: Array = _offsets(order) % 2 == 0
    return kept


PATTERNS: dict[str, Callable[[Order], Array]] = {
    "stray-diagonal": lambda order: (_offsets(order) == 0) | _stray(order),
    "stray-band": lambda order: (abs(_offsets(order)) <= 1) | _stray(order),
    "stray-blocks": lambda order: _blocks(order) | _stray(order),
    "only-diagonal": lambda order: _offsets(order) == 0,
    "band": lambda order: abs(_offsets(order)) <= 1,
    "blocks": _blocks,
    "arrow": _arrow,
    "checkerboard": _checkerboard,
}


def _lookalikes(order: Order) -> Array:
    """Toeplitz matrices, all equal but for one entry of the last."""
    diagonals = order.draws.entries(order.m + order.n) / 2 + 0.25
    a: Array = diagonals[abs(_offsets(order)).astype(int)]
    return np.where(_stray(order), -a, a)


def _cancelling(order: Order) -> Array:
    """Signs that alternate, so that every block of even width sums to zero."""
    a: Array = (0.5 - _offsets(order) % 2) + 2.0 * (_offsets(order) == 0)
    return a


def patterned(finish: Callable[[Array, Order], Array]) -> Families:
    """A family for each pattern. `finish` makes a valid input of entries of size about 1, and keeps zeros."""

    def family(pattern: Callable[[Order], Array]) -> Family:
        def make(order: Order) -> Array:
            entries = order.draws.entries(*order.shape) / 2
            return finish((entries + np.sign(entries.real) / 4) * pattern(order), order)

        return Family(make)

    families = Families({name: family(pattern) for name, pattern in PATTERNS.items()})
    families["stray-toeplitz"] = Family(lambda order: finish(_lookalikes(order), order))
    families["cancelling"] = Family(lambda order: finish(_cancelling(order), order))
    return families
