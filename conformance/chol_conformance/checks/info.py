"""What a target says of a call: its `info`, or its exception."""

from __future__ import annotations

import numpy as np

from chol_conformance.checks.examination import Check, Examination
from chol_conformance.model.outcome import Array, Raised


def describe_raised(raised: Raised) -> str:
    return f"{raised.kind}: {raised.message.strip().partition(chr(10))[0][:200]}"


def read_info(found: Examination, info: Array | None, *, required: bool) -> None:
    """Keep `info`, flattened, if it has the right form."""
    batch = found.case.batch
    expected = f"integer info of shape {batch}"
    if info is None:
        if required:
            found.report(Check.INFO_FORM, "no info", expected)
    elif not _is_well_formed(info, batch):
        found.report(Check.INFO_FORM, f"{info.dtype} info of shape {info.shape}", expected)
    else:
        found.info = info.reshape(-1).astype(np.int64)


def _is_well_formed(info: Array, batch: tuple[int, ...]) -> bool:
    if info.dtype.kind in "iu":
        return info.shape in (batch, batch or (1,))
    # An empty list has no dtype, and no axes after the empty one.
    return not info.size and info.shape == batch[: info.ndim]
