"""Launches of dense.cu."""

from __future__ import annotations

from chol._gpu.layout import Shape, View
from chol._gpu.plans import Builder, at, launch
from chol._kernels.sources import source

_THREADS = 256
_MOST_BLOCKS = 1 << 16


def copy(plan: Builder, a: View, out: View) -> None:
    """`a` is broadcast to the batch of `out`."""
    arguments = (a, a.layout(out.batch), out, out.layout(), out.members, out.n, out.shape[-1])
    plan.add(launch(source("dense.cu", out.dtype), "copy_all", *_over(out.size), *arguments))


def identities(plan: Builder, like: View) -> View:
    """New dense matrices, each the identity."""
    out = plan.temporary(like.shape, like.dtype)
    plan.fill(at(out), 0, out.size * out.dtype.itemsize)
    shape = _over(out.members * out.n)
    plan.add(launch(source("dense.cu", out.dtype), "unit_diagonals", *shape, out, out.members, out.n))
    return out


def _over(elements: int) -> tuple[Shape, Shape]:
    return (min(-(-elements // _THREADS), _MOST_BLOCKS),), (_THREADS,)
