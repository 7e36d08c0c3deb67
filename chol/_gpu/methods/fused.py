"""Our own one-pass kernels for matrices that fit in registers. They use nothing of cuSOLVER's."""

from __future__ import annotations

import dataclasses

from chol._gpu.layout import View
from chol._gpu.plans import Argument, Builder, Launch, launch, with_stand_in
from chol._kernels.mappings import Mapping, fused_mapping, largest
from chol._kernels.sources import source
from chol.errors import UnsupportedMethodError

_MOST_BAND_BYTES = 32 * 1024


def factor(plan: Builder, a: View, out: View, info: View) -> None:
    add(plan, "factor", a, out, info, exact_name="factor_by_rows" if _leaves_by_rows(plan, out) else "")


def _leaves_by_rows(plan: Builder, out: View) -> bool:
    """Whether factor_by_rows.cu suits the result, and its rows fit in shared memory."""
    settings = plan.card.settings
    if out.strides[-1] != 1 or out.dtype.kind == "c" or out.n > largest(out.dtype, settings):
        return False
    mapping = fused_mapping(out.n, out.dtype, settings)
    return mapping.p * mapping.q >= 32 and mapping.p * out.n * out.dtype.itemsize <= _MOST_BAND_BYTES


def inverse(plan: Builder, factors: View, out: View) -> None:
    add(plan, "invert", factors, out)


def add(plan: Builder, name: str, a: View, out: View, *rest: Argument | View, exact_name: str = "") -> None:
    """Launch the kernel of this name and file, which holds each matrix of `a` in a tile.

    With `exact_name`, that is only the stand-in for this other one.
    """
    n, settings = a.n, plan.card.settings
    if n > (most := largest(a.dtype, settings)):
        raise UnsupportedMethodError(
            f'method "fused" takes {a.dtype} matrices up to n = {most}, not {n}. Use method="auto".'
        )
    arguments: tuple[Argument | View, ...] = (a, a.layout(), out, out.layout(), a.members, *rest, n)

    def of(name: str, mapping: Mapping, *, exact: bool) -> Launch:
        kernel = source(f"{name}.cu", a.dtype, **mapping.constants(exact=exact)), name
        return launch(*kernel, (-(-a.members // mapping.matrices),), (mapping.threads,), *arguments)

    capacity, is_small = min(settings.capacity(n, a.size), most), settings.is_small(a.size)
    general = fused_mapping(capacity, a.dtype, settings)
    if is_small and general.matrices == 1:
        # The widest group leaves each thread the least code, to compile and to wait for.
        general = dataclasses.replace(fused_mapping(most, a.dtype, settings), n=capacity)
    # A large call at a capacity is hot almost at once, so a stand-in would only be a second compilation.
    own = of(exact_name or name, fused_mapping(n, a.dtype, settings), exact=True)
    plan.add(own if capacity == n and not is_small else with_stand_in(own, of(name, general, exact=False)))
