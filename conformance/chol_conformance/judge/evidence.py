"""What a record keeps of a reply, beside the verdict. Nothing here decides one."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Truth
from chol_conformance.model.outcome import Array, Reply
from chol_conformance.model.verdict import Behaviour
from chol_conformance.operations import DEFINITIONS

_LISTED = 8  # failed members whose info is kept
_REFERENCE_ELEMENTS = 2**23  # the most for which the reference is computed


def digest(*arrays: Array) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()[:12]


def behaviour(reply: Reply, info: Array | None, outputs: Sequence[Array]) -> Behaviour:
    """The place of the first entry that is not finite is in the first result that has any."""
    raised = reply.raised.kind if reply.raised else None
    failed = [] if info is None else np.flatnonzero(info).tolist()
    listed = None if info is None else tuple((m, int(info[m])) for m in failed[:_LISTED])
    spoiled = [finite for finite in map(np.isfinite, outputs) if not finite.all()]
    if not spoiled:
        return Behaviour(raised=raised, info=listed, failed_members=len(failed))
    member, row, column = map(int, np.unravel_index(spoiled[0].argmin(), spoiled[0].shape))
    return Behaviour(
        raised=raised,
        info=listed,
        failed_members=len(failed),
        non_finite=sum(finite.size - int(np.count_nonzero(finite)) for finite in spoiled),
        non_finite_members=int(np.any([~finite.all(axis=(1, 2)) for finite in spoiled], axis=0).sum()),
        first_non_finite=(member, row, column),
        non_finite_digest=digest(*map(np.packbits, spoiled)),
    )


def distance(outputs: Sequence[Array], trial: Trial) -> float | None:
    """The largest |X - R|_max / |R|_max, where R is what LAPACK gives on the CPU in double precision."""
    if not outputs or trial.truth is not Truth.FACTORS or not 0 < outputs[0].size <= _REFERENCE_ELEMENTS:
        return None
    if (expected := DEFINITIONS[trial.case.operation].reference(trial)) is None:
        return None
    gaps = np.abs(outputs[0] - expected).max(axis=(1, 2)) / np.abs(expected).max(axis=(1, 2))
    return float(f"{gaps.max():.2g}") if np.isfinite(gaps).all() else None
