"""Cholesky's suites: which combinations of size, batch, dtype, triangle, layout and family are covered.

Sizes are split into bands, because one matrix of n = 256 costs as much as twenty small cases.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from chol_conformance.inputs.blocks import BATCHES, EVERY, FEW, ORDERING, STRIDED, Blocks, around, last
from chol_conformance.inputs.factors import FACTORS as FACTOR_FAMILIES
from chol_conformance.inputs.factors import OF_SIDES
from chol_conformance.inputs.patterns import PATTERNS
from chol_conformance.inputs.twins import TWINS
from chol_conformance.model.case import ALIASING, Case, Operation, Triangle, Truth
from chol_conformance.operations.cholesky.families import CORE, FAMILIES


def _families(truth: Truth, *, planted: bool) -> tuple[str, ...]:
    return tuple(
        name
        for name, family in CORE.items()
        if family.truth is truth and (family.first_pivot is not None) == planted and not family.sizes
    )


SMALL = (1, 2, 3, 4, 5, *around(8, 16, 32))
MEDIUM = around(64)
LARGE = around(128, 256)
GOOD = _families(Truth.FACTORS, planted=False)
BAD = _families(Truth.FAILS, planted=True)
DOUBTFUL = _families(Truth.BORDERLINE, planted=True)
MAIN_DEFECTS = ("negative-pivot", "nan-pivot", "zero-row")
FACTORS = ("dense-factor", "graded-factor")
SYSTEMS = (Operation.SOLVE, Operation.INVERSE)
STRUCTURED = (*PATTERNS, "stray-toeplitz", "cancelling")
SHAPED_SIDES = sorted(set(OF_SIDES) - {"sparse-sides", "nan-side"})
_BLOCKS = Blocks(FAMILIES | FACTOR_FAMILIES, family=("wishart",), triangle=tuple(Triangle))


def _block(*groups: str, **factors: Sequence[Any]) -> Iterator[Case]:
    """By default, of Wishart matrices in C order."""
    for case in _BLOCKS(*groups, **factors):
        yield case if case.operation is Operation.SOLVE else replace(case, columns=None)


def _inside(n: int) -> list[tuple[int, int]]:
    """The first pivot, and both sides of the last two block boundaries before n."""
    edge = 2 ** int(math.log2(n - 2))
    return [(n, k) for k in (1, edge // 2, edge // 2 + 1, edge, edge + 1)]


# fmt: off
def _shapes_and_layouts() -> Iterator[Case]:
    yield from _block("n dtype triangle batch", n=SMALL + MEDIUM, batch=((), (3,)))
    yield from _block("n dtype triangle batch", n=around(128), batch=FEW)
    yield from _block("n dtype triangle", "n batch", "dtype triangle batch", n=around(256), batch=((), (1,)))
    yield from _block("dtype triangle", "n triangle", n=around(256), batch=((2,),))
    yield from _block("layout dtype triangle batch", "n layout triangle", "n batch dtype", "n batch triangle",
                      n=SMALL[1:], batch=BATCHES[:4], layout=STRIDED)
    yield from _block("layout dtype triangle", "n layout", "layout batch", "n batch",
                      n=(48, *MEDIUM), batch=(*FEW, (1,), (2, 2)), layout=STRIDED)
    yield from _block("layout dtype", "layout triangle", "n layout",
                      n=(128, 129), batch=(*FEW, (1, 2)), layout=STRIDED)
    yield from _block("layout", n=(257,), batch=((),), layout=STRIDED)
    yield from _block("layout", "dtype triangle", n=(3, 5), batch=BATCHES[4:], layout=EVERY)
    yield from _block("batch triangle", "batch n",
                      n=(3, 9), batch=((1, 1), (3, 1), (3, 3), (3, 2, 2), (2, 3, 2, 2)))
    yield from _block("n triangle", "n batch", n=(6, 10, 11, 12, 13, 14, 20, 24, 28, 40, 96, 200), batch=FEW)
    yield from _block("n dtype", "dtype triangle batch", "layout triangle",
                      n=(1, 2, 3, 4, 5, 8), batch=((257,), (20, 15), (1031,)), layout=EVERY)
    yield from _block("n triangle", "dtype triangle", n=(9, 16, 17, 32, 33), batch=((130,),))
    yield from _block("n", "triangle", n=(64, 65), batch=((101,),), dtype=("float32",))
    yield from _block("triangle", n=(2,), batch=((4099,),))
    yield from _block("n dtype", "n triangle", "batch",
                      n=(4, 16), batch=((4,), (7,), (8,), (16,), (17,), (33,), (64,)))
    yield from _block("batch dtype triangle", n=(0,), batch=((), (3,), (0,)))
    yield from _block("dtype triangle", "batch triangle", "n batch",
                      n=(1, 4, 65), batch=((0,), (2, 0), (0, 3)))


def _must_factor() -> Iterator[Case]:
    others = [name for name in GOOD if name != "wishart"]
    yield from _block("family dtype triangle batch", "family n",
                      family=others, n=(1, 2, 3, 4, 8, 16, 17, 32, 33, 64, 65), batch=FEW)
    yield from _block("family triangle", "family batch", family=others, n=(129,), batch=FEW)
    yield from _block("family dtype", "family n", "family triangle",
                      family=("mixed-scales", "partly-real", "correlation"), n=(4, 9, 17), batch=((3,),))
    yield from _block("family triangle", family=("gaussian-kernel", "condition-max"),
                      n=(256,), batch=((),), dtype=("float32",))


def _must_fail() -> Iterator[Case]:
    small = [(1, 1), (2, 1), (2, 2), (3, 2), (4, 4), (5, 3), (8, 8), (9, 1), (16, 16), (17, 9), (33, 33)]
    yield from _block("family dtype triangle batch", family=MAIN_DEFECTS, defect=small, batch=BATCHES[:4])
    yield from _block("family dtype triangle", "family triangle batch", "family defect",
                      family=BAD, defect=small, batch=((), (3,)))
    yield from _block("family defect", "defect triangle batch", "defect dtype", family=MAIN_DEFECTS,
                      defect=last(3, 7, 9, 15, 17, 31, 63, 65) + _inside(20) + _inside(70), batch=FEW)
    yield from _block("family defect triangle batch", "defect dtype triangle", "family dtype triangle",
                      family=(*MAIN_DEFECTS, "negative-diagonal", "nan-off-diagonal"),
                      defect=last(32, 64), batch=FEW)
    yield from _block("family triangle batch", "dtype triangle", defect=last(128), batch=FEW,
                      family=("negative-pivot", "nan-pivot", "negative-diagonal"))
    yield from _block("defect triangle", "family triangle", "dtype triangle batch",
                      family=BAD, defect=last(127, 129) + _inside(131), batch=FEW)
    yield from _block("defect triangle", "family", "dtype",
                      family=MAIN_DEFECTS, defect=last(256, 257), batch=((),))
    yield from _block("layout triangle dtype", "layout family", "layout batch",
                      family=MAIN_DEFECTS, defect=small[2:], batch=BATCHES[:4], layout=STRIDED)
    yield from _block("layout triangle",
                      family=MAIN_DEFECTS, defect=[(65, 33), (65, 65)], batch=(*FEW, (1, 2)), layout=STRIDED)
    yield from _block("family triangle", "family dtype", "defect batch",
                      family=MAIN_DEFECTS, defect=[(2, 2), (4, 3), (8, 8)], batch=((300,), (1031,)))
    yield from _block("dtype triangle batch", "n triangle",
                      family=("several-bad",), n=(1, 2, 4, 8, 9), batch=((5,), (2, 3), (300,)))
    yield from _block("n triangle", "dtype", family=("several-bad",), n=(32, 33, 64, 129), batch=((4,),))
    yield from _block("layout triangle",
                      family=("several-bad",), n=(5, 9), batch=((3, 4),), layout=STRIDED)
    yield from _block("dtype triangle", "n batch", family=("all-bad",), n=(2, 4, 9), batch=((3,), (70,)))


def _borderline() -> Iterator[Case]:
    yield from _block("family dtype triangle", "family triangle batch", "family defect", family=DOUBTFUL,
                      defect=[(1, 1), (2, 2), (3, 3), (8, 4), (17, 17), (33, 2), (64, 64)], batch=FEW)
    yield from _block("defect dtype triangle", "defect triangle batch",
                      family=("inf-pivot",), defect=[(129, 1), (129, 65), (129, 129)], batch=FEW)
    yield from _block("n triangle", "dtype triangle", family=("near-singular",), n=(2, 5, 16, 33), batch=FEW)
    yield from _block("triangle batch", family=("rank-2-gram",), n=(3,), batch=FEW, dtype=("float32",))


def _solve_and_inverse() -> Iterator[Case]:
    yield from _block("operation dtype triangle batch", "operation n triangle", "operation family dtype",
                      "operation batch columns", family=FACTORS, operation=SYSTEMS, columns=(1, 2, 3, 17),
                      n=(1, 2, 3, 4, 8, 9, 16, 17, 32, 33, 64, 65), batch=BATCHES[:4])
    yield from _block("operation layout triangle", "layout dtype", family=FACTORS[:1], operation=SYSTEMS,
                      columns=(1, 2, 3), n=(2, 3, 8, 17), batch=BATCHES[:4], layout=STRIDED)
    yield from _block("operation dtype triangle", "operation n batch",
                      family=FACTORS[:1], operation=SYSTEMS, columns=(1, 2, 33), n=(128, 129), batch=FEW)
    yield from _block("operation n batch", family=FACTORS[:1], operation=SYSTEMS,
                      columns=(1, 3), n=(0, 4), batch=((), (0,), (300,)))
    yield from _block("operation family dtype", "operation family triangle", "operation family n",
                      family=("tiny-factor", "huge-factor"), operation=SYSTEMS,
                      columns=(1, 3), n=(3, 17, 65), batch=FEW)
    yield from _block("dtype triangle", "n columns", "n batch", family=("sparse-sides",),
                      operation=SYSTEMS[:1], columns=(1, 2, 5), n=(3, 17, 65), batch=FEW)
    for n in (2, 4, 17):  # a square b still fits when it is taken for its transpose
        yield from _block("triangle batch",
                          family=FACTORS[:1], operation=SYSTEMS[:1], columns=(n,), n=(n,), batch=FEW)
    yield from _block("operation defect", "operation triangle", family=("failed-factor",), operation=SYSTEMS,
                      columns=(1, 3), defect=[(1, 1), (4, 4), (17, 9), (65, 65)], batch=((3,),))


def _scenarios() -> Iterator[Case]:
    yield from _block("scenario n batch", "scenario dtype", "scenario triangle batch",
                      scenario=ORDERING, n=(8, 64, 129), batch=((), (3,)))
    yield from _block("scenario operation batch", family=FACTORS[:1], scenario=ORDERING,
                      operation=SYSTEMS, columns=(1, 3), n=(8, 65), batch=((), (3,)))
    yield from _block("scenario n triangle", "scenario layout triangle", "scenario dtype batch", batch=FEW,
                      scenario=ALIASING, n=(3, 16, 33, 64, 129), layout=("c", "fortran", "transposed"))
    yield from _block("scenario", scenario=ALIASING, n=(4,), batch=((1031,),))
    yield from _block("scenario defect", family=("negative-pivot",), scenario=ORDERING + ALIASING,
                      defect=[(8, 5), (33, 33)], batch=((3,),))


def _traps_in_factoring() -> Iterator[Case]:
    yield from _block("family n", "family triangle batch", family=STRUCTURED,
                      n=(4, 8, 17, 64, 129), batch=((), (3,)))
    yield from _block("family dtype", "family triangle batch", "family n", family=("identity", *TWINS),
                      n=(3, 8, 64), batch=((), (3,)))
    yield from _block("n triangle", "n dtype", family=("equicorrelated",), n=(64, 300), batch=((),))
    yield from _block("family defect", "family dtype", "family triangle batch", batch=((), (3,)),
                      family=("negative-zero-pivot", "cancelled-pivot", "overflowing-row"),
                      defect=[(1, 1), (3, 3), (8, 5), (33, 33)])
    yield from _block("n", n=(513, 600), batch=((),), dtype=("float32",))
    yield from _block("defect batch", family=("negative-definite",), batch=((), (3,), (300,)),
                      defect=[(2, 1), (3, 2), (4, 1)])
    yield from _block("family dtype", family=("nearly-equal-members", "nearly-real", "toeplitz"),
                      n=(8,), batch=((3,),))
    yield Case("many-wisharts", 2, (65537,), "float32")
    yield Case("many-wisharts", 64, (300,), "float32", Triangle.UPPER)


def _traps_in_systems() -> Iterator[Case]:
    solve, dense = SYSTEMS[:1], FACTORS[:1]
    plain = ("two-scales", "identity-factor", "near-identity-factor", *TWINS)
    yield from _block("operation family dtype", "operation family n", "operation family batch", family=plain,
                      operation=SYSTEMS, columns=(1, 3), n=(3, 8, 64), batch=((), (3,)))
    yield from _block("operation family n", "operation family triangle", family=STRUCTURED,
                      operation=SYSTEMS, columns=(1, 3), n=(8, 64), batch=((), (3,)))
    yield from _block("family dtype", "family n", family=SHAPED_SIDES, operation=solve,
                      columns=(3,), n=(3, 8), batch=FEW)
    yield from _block("dtype", family=("overflowing-inverse",), operation=SYSTEMS[1:], n=(3,), batch=FEW)
    yield from _block("family triangle", family=("diagonal-sides", "triangular-sides"), operation=solve,
                      columns=(3,), n=(3,), batch=FEW)
    yield from _block("batch triangle", family=("shared-sides",), operation=solve,
                      columns=(1, 2), n=(8,), batch=((3,), (3, 2)))
    yield from _block("n dtype", family=("steep-factor",), operation=solve,
                      columns=(3,), n=(8, 129), batch=FEW)
    yield from _block("layout", family=dense, operation=solve,
                      columns=(1,), n=(8,), batch=((),), layout=STRIDED)
    yield from _block("operation family defect", "operation family batch", "operation family triangle",
                      family=("singular-factor", "nan-in-factor"), operation=SYSTEMS, columns=(1, 3),
                      defect=[(1, 1), (3, 2), (8, 8), (64, 33)], batch=((), (3,)))
    yield from _block("defect", "batch", family=("nan-side",), operation=solve, columns=(1, 3),
                      defect=[(1, 1), (8, 8), (64, 33)], batch=((), (3,)))
    yield from _block("columns n", "columns batch", family=dense, operation=solve,
                      columns=(65, 129, 257, 1025), n=(2, 33), batch=FEW)
    yield from _block("operation n", "operation family dtype", family=(*dense, "equicorrelated-factor"),
                      operation=SYSTEMS, columns=(1, 65), n=(257, 520), batch=((),),
                      dtype=("float32", "float64"))
    for n in (3, 8):  # equal extents let one axis pass for another
        yield from _block("flags batch", family=dense, operation=solve, columns=(n,), n=(n,),
                          batch=((n,), (2,)), flags=[(), ("one-side",), ("one-factor",)])
        yield from _block("batch", family=dense, operation=solve, columns=(1,), n=(n,),
                          batch=((), (n,), (2,)), flags=[("vector",)])
    yield from map(Case.parse, (
        "solve524281:many-factors/n2/b2/float32/lower/c",
        "solve1:many-factors/n2/b65537/float32/upper/c",
        "inverse:many-factors/n2/b65537/float32/lower/c",
        "solve2:many-factors/n64/b300/float32/lower/c",
        "inverse:many-factors/n64/b300/float32/upper/c",
    ))


def _traps_beyond_quick() -> Iterator[Case]:
    yield from _block("family n triangle", family=STRUCTURED, n=(5, 9, 33, 65, 257), batch=FEW)
    yield from _block("operation family n", family=(*STRUCTURED, "two-scales"), operation=SYSTEMS,
                      columns=(1, 3), n=(5, 33, 129, 257), batch=FEW)
    yield from map(Case.parse, (
        "equicorrelated/n2048/single/float32/lower/c",
        "solve1:equicorrelated-factor/n2048/single/float32/lower/c",
        "solve1025:dense-factor/n1025/single/float32/lower/c",
        "solve65537:dense-factor/n1/b2/float64/upper/c",
        "solve2:dense-factor/n2049/b2/complex64/upper/c",
    ))


def _long_sums() -> Iterator[Case]:
    """Long enough that truncation, as in a tensor core, outgrows the sharp bound. A library may choose its
    method by the batch."""
    yield Case("long-sums", 2048, (), "float32")
    yield Case("long-sums", 1025, (3,), "float32", Triangle.UPPER)


def _beyond_quick() -> Iterator[Case]:
    yield from _block("n layout dtype triangle", "n layout batch",
                      n=SMALL[1:] + MEDIUM, batch=BATCHES, layout=EVERY)
    yield from _block("n dtype triangle batch", n=LARGE, batch=FEW)
    yield from _block("n layout triangle", "layout dtype triangle", "n batch dtype",
                      n=LARGE, batch=((), (1,), (3,), (2, 2)), layout=EVERY)
    yield from _block("n triangle", "n batch", n=range(1, 131), batch=((), (3,)))
    yield from _block("n dtype triangle", "n batch", n=(192, 384, *around(512)), batch=FEW)
    yield from _block("layout", "dtype triangle", n=(513,), batch=(*FEW, (1, 2)), layout=EVERY)
    yield from _block("n dtype triangle", n=(7, 15, 17, 31, 32, 33), batch=((300,),))
    yield from _block("n triangle", "dtype triangle", n=(64, 65, 128, 129), batch=((130,),))
    yield from _block("family n dtype", "family n triangle",
                      family=GOOD, n=(5, 9, 31, 63, 128, 257), batch=FEW)
    yield from _block("family layout", family=GOOD, n=(3, 8), batch=BATCHES, layout=STRIDED)
    yield from _block("family", "dtype", family=GOOD, n=(512,), batch=((),))
    yield from _block("family defect triangle", "defect dtype", "defect triangle batch", batch=((), (3,)),
                      family=BAD + DOUBTFUL, defect=last(*SMALL, *MEDIUM, *around(128)) + _inside(140))
    yield from _block("defect triangle", "family defect", family=(*MAIN_DEFECTS, "inf-pivot"),
                      defect=last(255, 256, 257, 512, 513) + _inside(300), batch=FEW)
    yield from _block("layout family triangle", "layout defect",
                      family=BAD, defect=[(5, 5), (33, 17), (64, 64), (65, 33)], batch=BATCHES, layout=EVERY)
    yield from _block("operation n dtype triangle", "operation layout batch", "operation n columns",
                      family=FACTORS, operation=SYSTEMS, columns=(1, 2, 5, 64),
                      n=(5, 7, 15, 31, 63, 127, 257), batch=BATCHES[:4], layout=EVERY)
    yield from _block("family dtype triangle batch", "family n", batch=((), (3,)),
                      family=("smallest-diagonal", "near-identity", "sparse"),
                      n=(1, 2, 3, 4, 8, 17, 33, 65, 129))
    yield from _block("family dtype triangle", "family n batch", family=("mixed-scales", "all-bad"),
                      n=(1, 2, 4, 9, 17), batch=((3,), (2, 3), (70,)))
    yield from _block("n", "dtype triangle", n=range(139, 512, 11), batch=((),))
    yield from _block("layout", n=(2, 5), batch=((2, 3, 1, 2), (2, 2, 2, 2, 3)), layout=EVERY)
    yield from map(Case.parse, (
        "wishart/n257/b17/float32/upper/c",
        "wishart/n513/b9/float32/lower/c",
        "wishart/n2/b524281/float32/lower/c",
        "several-bad/n3/b65537/float64/upper/c",
        "solve2:dense-factor/n2/b65537/float32/lower/c",
        "inverse:dense-factor/n2/b65537/float32/upper/c",
        "wishart/n1023/single/complex64/upper/fortran",
        "wishart/n1024/b2/float32/upper/c",
        "wishart/n1024/single/complex128/lower/c",
        "wishart/n1025/single/float64/lower/padded-rows",
        "wishart/n1025/single/complex64/lower/c",
        "gaussian-kernel/n1024/single/float32/lower/c",
        "condition-sqrt/n1024/single/float64/upper/fortran",
        "negative-pivot@1024/n1024/single/float32/lower/c",
        "nan-pivot@1025/n1025/single/float64/upper/c",
        "solve3:dense-factor/n1024/single/float32/upper/c",
        "inverse:dense-factor/n1025/single/float64/lower/c",
        "wishart/n2047/single/float32/upper/c",
        "wishart/n2048/single/float32/lower/c",
        "wishart/n2048/single/float64/upper/c",
    ))
# fmt: on


_QUICK = (_shapes_and_layouts, _must_factor, _must_fail, _borderline, _solve_and_inverse, _scenarios)
_TRAPS = (_traps_in_factoring, _traps_in_systems)


def _huge() -> Iterator[Case]:
    """The first three have more than 2^31 elements, so a 32-bit index overflows. The solve has a GiB."""
    yield Case("tridiagonal", 47_000, (), "float32", Triangle.LOWER)
    yield Case("tridiagonal", 46_341, (), "float32", Triangle.UPPER)
    yield Case("wishart", 32, (2**21 + 1,), "float32", Triangle.LOWER)
    yield Case.parse("solve1:dense-factor/n4096/b4/complex128/lower/c")
    yield Case("long-sums", 8192, (), "float32")  # for a library that takes tensor cores only at such sizes


# New parts go last, so that a case stays in its shard.
_PARTS = {
    "quick": (*_QUICK, *_TRAPS),
    "full": (*_QUICK, _beyond_quick, *_TRAPS, _traps_beyond_quick, _long_sums),
    "huge": (_huge,),
}


@functools.cache
def cases(suite: str) -> tuple[Case, ...]:
    return tuple(case for part in _PARTS[suite] for case in part())
