"""What the decompositions of any matrix share: their families and the design of their suites."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from chol_conformance.inputs.blocks import BATCHES, EVERY, FEW, ORDERING, STRIDED, Blocks, around, last
from chol_conformance.inputs.dense import DENSE
from chol_conformance.inputs.family import Family
from chol_conformance.inputs.twins import TWINS
from chol_conformance.model.case import Case, Triangle, Truth
from chol_conformance.model.outcome import Array
from chol_conformance.operations.measured import Measured, may_overflow

_ILL_CONDITIONED = (
    "condition-sqrt",
    "condition-max",
    "near-singular",
    "rank-deficient",
    "clustered",
    "graded",
)
_NON_FINITE = tuple(name for name, family in DENSE.items() if family.truth is Truth.FAILS)
_FINITE = tuple(name for name, family in DENSE.items() if family.first_pivot is None and not family.once)
_SHORTCUTS = ("drifted-orthogonal", "hollow", "faint-diagonal")  # each is for one kind of fast path
_SINGLE = ("float32", "complex64")


def _squares(*sizes: int) -> list[tuple[int, int]]:
    return [(n, n) for n in sizes]


class Decomposition(Measured):
    families: ClassVar[Mapping[str, Family]] = DENSE | {
        "zero-column": replace(DENSE["zero-column"], truth=Truth.FACTORS)
    }
    has_triangle = False
    rectangular = True
    takes_files = True
    switch_points: ClassVar[tuple[int, ...]]  # sizes at which some library changes its algorithm

    def foresee(self, members: Array) -> tuple[Truth, Array]:
        finite = np.asarray(np.isfinite(members).all(axis=(1, 2)))
        if not finite.all():
            return Truth.FAILS, (~finite).astype(np.int64)
        limits = np.finfo(members.dtype)
        extreme = may_overflow(members) | (np.abs(members).max(axis=(1, 2)) < limits.smallest_normal)
        return (Truth.BORDERLINE if extreme.any() else Truth.FACTORS), extreme.astype(np.int64)

    def flops(self, case: Case) -> float:
        return 10.0 * case.rows * case.n * min(case.rows, case.n)

    def cases(self, suite: str) -> Iterator[Case]:
        triangles = tuple(Triangle) if self.has_triangle else (None,)
        block = Blocks(self.families, family=("general",), operation=(self.name,), triangle=triangles)
        if suite != "huge":
            yield from self._quick(block)
        if suite == "full":
            yield from self._beyond_quick(block)

    def _oblongs(self, *shapes: tuple[int, int]) -> list[tuple[int, int]]:
        """Each shape both tall and wide, if the operation takes them."""
        return [each for m, n in shapes for each in ((m, n), (n, m)) if self.rectangular]

    # fmt: off
    def _quick(self, block: Blocks) -> Iterator[Case]:
        small = _squares(1, 2, 3, 4, 5, 8, 16, 17, 31, 32, 33)
        small += self._oblongs((3, 1), (8, 3), (32, 17), (33, 8))
        medium = _squares(*around(64), 128, 129) + self._oblongs((65, 64), (129, 64), (1031, 3))
        others, single = [name for name in _FINITE[1:] if name not in _SHORTCUTS], ("float32",)
        yield from block("shape dtype", "shape batch", "shape triangle", "dtype triangle batch",
                         shape=small, batch=((), (3,)))
        yield from block("shape batch", "dtype triangle batch", shape=medium, batch=FEW)
        yield from block("n", n=[n + step for n in self.switch_points for step in (0, 1)],
                         batch=((),), dtype=("float32",))
        yield from block("layout shape", "layout triangle", "batch dtype", layout=STRIDED, batch=BATCHES,
                         shape=[(8, 8), (33, 33), *self._oblongs((8, 3))[:1]])
        yield from block("batch n", n=(2, 8), batch=((17,), (33,), (300,)))
        for n, count in ((2, 65537), (64, 300)):
            yield from block("batch", family=("many-general",), n=(n,), batch=((count,),), dtype=single)
        yield from block("shape batch", shape=[(0, 0), *self._oblongs((3, 0))], batch=((), (3,)))
        yield from block("batch", n=(3,), batch=((0,), (2, 0)))
        yield from block("family dtype", "family shape", "family batch", "family triangle", family=others,
                         shape=[(3, 3), (8, 8), *(self._oblongs((8, 3)) or [(33, 33)])], batch=((), (3,)))
        yield from block("family", family=[name for name in others if name not in TWINS], n=(64,), batch=FEW)
        yield from block("family", family=_ILL_CONDITIONED, n=(200,), batch=((3,),), dtype=single)
        yield from block("family", family=_ILL_CONDITIONED, n=(200,), batch=((),), dtype=("float64",))
        if self.rectangular:
            yield from block("family shape", family=("condition-500", *_ILL_CONDITIONED), batch=((),),
                             shape=[(2050, 4), *self._oblongs((300, 8))])
        yield from block("family dtype", family=_SHORTCUTS, n=(8,), batch=FEW)
        yield from block("defect batch", family=("zero-column",), batch=FEW,
                         defect=[(1, 1), (3, 1), (8, 5), (64, 64)])
        yield from block("family defect", "family dtype", "family batch", "family triangle",
                         family=[name for name in _NON_FINITE if name != "inf-below"],  # which hangs LAPACK
                         defect=[(1, 1), (2, 2), (3, 2), (8, 8), (33, 17)], batch=((), (3,)))
        yield from block("scenario batch", "scenario n", scenario=ORDERING, n=(8, 64), batch=((), (3,)))

    def _beyond_quick(self, block: Blocks) -> Iterator[Case]:
        oblongs = self._oblongs((2, 1), (9, 8), (16, 10), (32, 31), (110, 60), (257, 129), (300, 40))
        yield from block("n batch", "n triangle", n=range(1, 70), batch=((), (3,)))
        yield from block("shape dtype", "shape batch", shape=_squares(*around(128, 256)) + oblongs, batch=FEW)
        yield from block("n dtype", n=around(*self.switch_points), batch=((),))
        yield from block("layout shape", "layout dtype triangle", layout=EVERY, batch=BATCHES,
                         shape=_squares(2, 17, 65) + self._oblongs((33, 5)))
        yield from block("family shape dtype", family=_FINITE, batch=FEW,
                         shape=_squares(2, 17, 33, 129) + self._oblongs((70, 20)))
        yield from block("family dtype", family=_ILL_CONDITIONED, n=(512,), batch=((),), dtype=_SINGLE)
        yield from block("family defect dtype", "family batch triangle", family=(*_NON_FINITE, "zero-column"),
                         defect=[(3, 2), (4, 1), (17, 9), *last(3, 32, 64, 65)], batch=FEW)
        yield from block("n dtype", n=(1024, 1025), batch=((),), dtype=("float32", "float64"))
        if self.rectangular:
            yield from block("shape", shape=self._oblongs((65537, 2)), batch=((),), dtype=_SINGLE)
    # fmt: on
