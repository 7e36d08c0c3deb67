"""The suites: which combinations of size, batch, dtype, triangle, layout and family are covered.

A block names its factors, then the groups of them whose every combination must occur. Sizes are split into
bands, because one matrix of n = 256 costs as much as twenty small cases.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chol.errors import InputError
from chol_conformance.cases.case import DTYPES, Case, Operation, Scenario, Triangle, Truth
from chol_conformance.cases.covering import Row, cover
from chol_conformance.cases.families import FAMILIES
from chol_conformance.cases.layouts import LAYOUTS


def _around(*sizes: int) -> tuple[int, ...]:
    return tuple(n + step for n in sizes for step in (-1, 0, 1))


def _families(truth: Truth, *, planted: bool) -> tuple[str, ...]:
    return tuple(
        name
        for name, family in FAMILIES.items()
        if family.truth is truth
        and (family.first_pivot is not None) == planted
        and not (family.of_factors or family.sizes)
    )


SMALL = (1, 2, 3, 4, 5, *_around(8, 16, 32))
MEDIUM = _around(64)
LARGE = _around(128, 256)
BATCHES = ((), (1,), (3,), (2, 3), (2, 1, 2))
FEW = ((), (2,))
GOOD = _families(Truth.FACTORS, planted=False)
BAD = _families(Truth.FAILS, planted=True)
DOUBTFUL = _families(Truth.BORDERLINE, planted=True)
MAIN_DEFECTS = ("negative-pivot", "nan-pivot", "zero-row")
FACTORS = ("dense-factor", "graded-factor")
SYSTEMS = (Operation.SOLVE, Operation.INVERSE)
EVERY = tuple(LAYOUTS)
STRIDED = EVERY[1:]  # all but plain C order


def _block(*groups: str, **factors: Sequence[Any]) -> Iterator[Case]:
    """Factors are fields of `Case`, or `defect`, which is (n, pivot). By default, Wishart in C order."""
    defaults = {"family": ("wishart",), "layout": ("c",), "dtype": DTYPES, "triangle": tuple(Triangle)}
    factors |= {name: values for name, values in defaults.items() if name not in factors}
    most_axes = max(map(len, factors["batch"]))
    factors["layout"] = [name for name in factors["layout"] if LAYOUTS[name].batch_axes <= most_axes]
    for row in cover(factors, groups, _fits):
        if "defect" in row:
            row["n"], row["pivot"] = row.pop("defect")
        if row.get("operation") is not Operation.SOLVE:
            row.pop("columns", None)
        yield Case(**row)


def _fits(row: Row) -> bool:
    if "layout" in row and "batch" in row and len(row["batch"]) < LAYOUTS[row["layout"]].batch_axes:
        return False
    if "family" in row and "defect" in row:
        return row["defect"][1] in FAMILIES[row["family"]].pivots(row["defect"][0])
    return True


def _last(*sizes: int) -> list[tuple[int, int]]:
    return [(n, n) for n in sizes]


def _inside(n: int) -> list[tuple[int, int]]:
    """The first pivot, and both sides of the last two block boundaries before n."""
    edge = 2 ** int(math.log2(n - 2))
    return [(n, k) for k in (1, edge // 2, edge // 2 + 1, edge, edge + 1)]


# fmt: off
def _shapes_and_layouts() -> Iterator[Case]:
    yield from _block("n dtype triangle batch", n=SMALL + MEDIUM, batch=((), (3,)))
    yield from _block("n dtype triangle batch", n=_around(128), batch=FEW)
    yield from _block("n dtype triangle", "n batch", "dtype triangle batch", n=_around(256), batch=((), (1,)))
    yield from _block("dtype triangle", "n triangle", n=_around(256), batch=((2,),))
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
                      defect=_last(3, 7, 9, 15, 17, 31, 63, 65) + _inside(20) + _inside(70), batch=FEW)
    yield from _block("family defect triangle batch", "defect dtype triangle", "family dtype triangle",
                      family=(*MAIN_DEFECTS, "negative-diagonal", "nan-off-diagonal"),
                      defect=_last(32, 64), batch=FEW)
    yield from _block("family triangle batch", "dtype triangle", defect=_last(128), batch=FEW,
                      family=("negative-pivot", "nan-pivot", "negative-diagonal"))
    yield from _block("defect triangle", "family triangle", "dtype triangle batch",
                      family=BAD, defect=_last(127, 129) + _inside(131), batch=FEW)
    yield from _block("defect triangle", "family", "dtype",
                      family=MAIN_DEFECTS, defect=_last(256, 257), batch=((),))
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
    ordering = (Scenario.STREAM, Scenario.GRAPH, Scenario.THREADS)
    aliasing = (Scenario.IN_PLACE, Scenario.OVERLAP)
    yield from _block("scenario n batch", "scenario dtype", "scenario triangle batch",
                      scenario=ordering, n=(8, 64, 129), batch=((), (3,)))
    yield from _block("scenario operation batch", family=FACTORS[:1], scenario=ordering,
                      operation=SYSTEMS, columns=(1, 3), n=(8, 65), batch=((), (3,)))
    yield from _block("scenario n triangle", "scenario layout triangle", "scenario dtype batch", batch=FEW,
                      scenario=aliasing, n=(3, 16, 33, 64, 129), layout=("c", "fortran", "transposed"))
    yield from _block("scenario", scenario=aliasing, n=(4,), batch=((1031,),))
    yield from _block("scenario defect", family=("negative-pivot",), scenario=ordering + aliasing,
                      defect=[(8, 5), (33, 33)], batch=((3,),))


def _beyond_quick() -> Iterator[Case]:
    yield from _block("n layout dtype triangle", "n layout batch",
                      n=SMALL[1:] + MEDIUM, batch=BATCHES, layout=EVERY)
    yield from _block("n dtype triangle batch", n=LARGE, batch=FEW)
    yield from _block("n layout triangle", "layout dtype triangle", "n batch dtype",
                      n=LARGE, batch=((), (1,), (3,), (2, 2)), layout=EVERY)
    yield from _block("n triangle", "n batch", n=range(1, 131), batch=((), (3,)))
    yield from _block("n dtype triangle", "n batch", n=(192, 384, *_around(512)), batch=FEW)
    yield from _block("layout", "dtype triangle", n=(513,), batch=(*FEW, (1, 2)), layout=EVERY)
    yield from _block("n dtype triangle", n=(7, 15, 17, 31, 32, 33), batch=((300,),))
    yield from _block("n triangle", "dtype triangle", n=(64, 65, 128, 129), batch=((130,),))
    yield from _block("family n dtype", "family n triangle",
                      family=GOOD, n=(5, 9, 31, 63, 128, 257), batch=FEW)
    yield from _block("family layout", family=GOOD, n=(3, 8), batch=BATCHES, layout=STRIDED)
    yield from _block("family", "dtype", family=GOOD, n=(512,), batch=((),))
    yield from _block("family defect triangle", "defect dtype", "defect triangle batch", batch=((), (3,)),
                      family=BAD + DOUBTFUL, defect=_last(*SMALL, *MEDIUM, *_around(128)) + _inside(140))
    yield from _block("defect triangle", "family defect", family=(*MAIN_DEFECTS, "inf-pivot"),
                      defect=_last(255, 256, 257, 512, 513) + _inside(300), batch=FEW)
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


def _quick() -> Iterator[Case]:
    for part in (_shapes_and_layouts, _must_factor, _must_fail, _borderline, _solve_and_inverse, _scenarios):
        yield from part()


def _full() -> Iterator[Case]:
    yield from suite("quick")
    yield from _beyond_quick()


def _huge() -> Iterator[Case]:
    """Each has more than 2^31 elements, so a 32-bit index overflows."""
    yield Case("tridiagonal", 47_000, (), "float32", Triangle.LOWER)
    yield Case("tridiagonal", 46_341, (), "float32", Triangle.UPPER)
    yield Case("wishart", 32, (2**21 + 1,), "float32", Triangle.LOWER)


_MAKERS: dict[str, Callable[[], Iterator[Case]]] = {"quick": _quick, "full": _full, "huge": _huge}
SUITES = tuple(_MAKERS)


@functools.cache
def suite(name: str) -> tuple[Case, ...]:
    """The cases of a suite: the same, in the same order, on every machine."""
    if name not in _MAKERS:
        raise InputError(f"there is no suite {name!r}; choose from {', '.join(SUITES)}.")
    return tuple(dict.fromkeys(_MAKERS[name]()))
