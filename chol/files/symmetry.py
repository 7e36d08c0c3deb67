"""How far a matrix from a file is from being Hermitian."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


@np.errstate(all="ignore")
def describe_asymmetry(a: NDArray[Any]) -> str | None:
    """A sentence with the size and place of the largest asymmetry, or None if there is none."""
    mirror = a.mT.conj()
    gaps = np.abs(a - mirror)
    gaps[(a == mirror) | (np.isnan(a) & np.isnan(mirror))] = 0
    if not gaps.any():
        return None
    worst = np.unravel_index(gaps.argmax(), gaps.shape)
    member, (column, row) = tuple(map(int, worst[:-2])), sorted(map(int, worst[-2:]))
    kind = "Hermitian" if a.dtype.kind == "c" else "symmetric"
    subject = f"matrix {list(member)} of the batch" if member else "the matrix"
    place = f"row {row + 1}, column {column + 1}"
    if not np.isfinite(gaps[worst]):
        return f"{subject} is not {kind}: at {place}, the entry or its mirror image is not finite"
    sizes = np.abs(a[member])
    relative = gaps[worst] / sizes[np.isfinite(sizes)].max()
    return (
        f"{subject} is not {kind}: its triangles differ by up to {gaps[worst]:.3g} "
        f"({relative:.2g} of the largest entry), at {place}"
    )
