"""The call that is timed: the fastest that a library's own user would write.

The suite's calls keep every default, and exist only where a library has the very operation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from chol_conformance.bench.workload import Workload
from chol_conformance.model.case import Operation
from chol_conformance.targets.adapter import Adapter, Answer, unpacked
from chol_conformance.targets.arrays.interface import Native, UnsupportedError
from chol_conformance.targets.target import Device


@dataclass(frozen=True, slots=True)
class TimedCall:
    function: Callable[..., Any]  # of the operands
    takes_matrix: bool = False  # in place of its factor, which the library cannot use

    @staticmethod
    def answer(returned: Any) -> Answer:
        return returned if isinstance(returned, Answer) else Answer(*unpacked(returned, 1))


def timed_call(adapter: Adapter, workload: Workload) -> TimedCall:
    library = adapter.target.library
    if library == "jax":
        return _jitted(adapter, workload)
    if library == "scipy":
        return _unchecked(adapter, workload)
    if library == "numpy" and workload.operation is not Operation.FACTOR:
        return TimedCall(np.linalg.solve if workload.operation is Operation.SOLVE else np.linalg.inv, True)
    if library in ("chol", "numpy", "torch"):  # the adapter's microsecond would count in a small call
        return TimedCall(partial(adapter.function(workload.operation), upper=workload.upper))

    def call(*operands: Native) -> Answer:
        answer = adapter.call(workload.operation, operands, {"upper": workload.upper})
        if adapter.arrays.device is Device.CPU:  # no stream orders the calls there
            adapter.arrays.wait(answer.outputs[0])
        return answer

    return TimedCall(call)


def stands_in(library: str, operation: Operation) -> bool:
    """Whether the operation is timed though the suite does not judge it, or not for batches."""
    return library in ("numpy", "scipy", "jax") and operation is not Operation.FACTOR


def _jitted(adapter: Adapter, workload: Workload) -> TimedCall:
    import jax
    import jax.scipy.linalg

    def factor(a: Native) -> Native:
        lower = jax.lax.linalg.cholesky(a, symmetrize_input=False)
        return lower.mT.conj() if workload.upper else lower

    def solve(factor: Native, b: Native) -> Native:
        return jax.scipy.linalg.cho_solve((factor, not workload.upper), b)

    def inverse(factor: Native) -> Native:
        return solve(
            factor, jax.numpy.broadcast_to(jax.numpy.eye(workload.n, dtype=factor.dtype), factor.shape)
        )

    functions = {Operation.FACTOR: factor, Operation.SOLVE: solve, Operation.INVERSE: inverse}
    compiled = jax.jit(functions[workload.operation])
    if adapter.arrays.device is Device.CPU:
        return TimedCall(lambda *operands: compiled(*operands).block_until_ready())
    return TimedCall(compiled)


def _unchecked(adapter: Adapter, workload: Workload) -> TimedCall:
    import scipy.linalg

    lower = not workload.upper
    if workload.batch > 1 and not adapter.target.contract.batches:
        raise UnsupportedError("this SciPy takes no batches")
    if workload.operation is Operation.FACTOR:
        return TimedCall(partial(scipy.linalg.cholesky, lower=lower, check_finite=False))
    if workload.operation is Operation.SOLVE:
        return TimedCall(lambda factor, b: scipy.linalg.cho_solve((factor, lower), b, check_finite=False))
    if workload.batch > 1:
        if tuple(map(int, scipy.__version__.split(".")[:2])) < (1, 17):
            raise UnsupportedError("SciPy inverts a positive definite batch from 1.17 on")
        return TimedCall(partial(scipy.linalg.inv, check_finite=False, assume_a="pos"), True)
    potri = scipy.linalg.get_lapack_funcs("potri", dtype=workload.dtype)

    def inverse(factor: Native) -> Native:
        half = potri(factor, lower)[0]
        whole = half + half.T.conj()
        np.fill_diagonal(whole, half.diagonal())
        return whole

    return TimedCall(inverse)
