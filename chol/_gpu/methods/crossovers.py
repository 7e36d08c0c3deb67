"""Choosing a way to solve or invert, by the limits in architectures.toml."""

from __future__ import annotations

from collections.abc import Callable

from chol._gpu.layout import View
from chol._gpu.methods import fused, inversion, substitution, trsm
from chol._gpu.plans import Builder, Card
from chol._kernels.mappings import largest, run_width

Solver = Callable[[Builder, View, View, View, bool], None]  # (plan, factors, b, x, conjugate)
Inverter = Callable[[Builder, View, View], None]  # (plan, factors, x)

_RELAY_FROM = 192  # the other kernels sum term by term, so their error can grow with n


def solver(card: Card, x: View, *, one_factor: bool) -> Solver:
    """For the systems whose solutions are `x`. With `one_factor`, they all have the same matrix."""
    (n, columns), size, limits = x.shape[-2:], x.dtype.itemsize, card.settings
    runs = substitution.count_runs(x)
    is_small = n < _RELAY_FROM
    is_wide = columns > 8 and runs >= limits.blocks_to_fill
    if is_small and substitution.fits_resident(card, x) and (n < limits.resident_below or is_wide):
        return substitution.resident
    is_narrow = columns <= 16 and not one_factor
    if not is_narrow and runs * max(n, 256) * size > limits.most_substituted and card.has_libraries():
        return trsm.solve
    is_short = n * run_width(columns) * size <= limits.most_streamed
    return substitution.streaming if is_small and is_short else substitution.relay


def inverter(card: Card, x: View) -> Inverter:
    """For the factors whose inverses are `x`."""
    count, n, limits = x.members, x.n, card.settings
    if fuses_inverse(card, x):
        return fused.inverse
    if x.size >= limits.inverse_flow_elements[x.dtype.name]:
        return inversion.flow
    longest = min(
        limits.streamed_inverse_order * (1 + (count < 4)), limits.longest_column // x.dtype.itemsize
    )
    if substitution.fits_streaming(card, x) and (n <= longest or not card.has_libraries()):
        return substitution.inverse
    return trsm.inverse


def fuses_inverse(card: Card, x: View) -> bool:
    limits = card.settings
    # Spreading one factor over many blocks pays while the fused kernel would leave most of the card idle.
    fills_card = x.n <= limits.fused_inverse_order or x.members > limits.fused_inverse_batch
    return x.n <= largest(x.dtype, limits) and fills_card
