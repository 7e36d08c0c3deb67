"""An engine is one of `instruction_sets()`, alone or followed by "-rows", or "lapack" once that is bound.

`code` is a dtype's character.

The inputs have any strides, and their batches broadcast to the result's. The result is not empty, and is
aligned and gapless. A factor may be row-major or column-major, and may be `a` itself. An inverse is
row-major, and LAPACK's solutions are column-major.
"""

from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def factor(
    engine: str, threads: int, code: str, upper: bool, a: _Array, out: _Array, info: _Array, /
) -> None: ...
def solve(
    engine: str, threads: int, code: str, upper: bool, factor: _Array, x: _Array, b: _Array, /
) -> None: ...
def solve_triangular(
    engine: str, threads: int, code: str, upper: bool, t: _Array, x: _Array, b: _Array, unit_diagonal: bool, /
) -> None:
    """For real types, and not by LAPACK."""

def inverse(engine: str, threads: int, code: str, upper: bool, factor: _Array, out: _Array, /) -> None: ...
def instruction_sets() -> list[str]:
    """Those that this processor runs, widest first."""

def bind_lapack(capsules: dict[str, object], /) -> bool:
    """Take routines from SciPy's Cython interface. False if one is missing or has 64-bit integers."""
