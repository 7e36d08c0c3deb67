"""Timing bare cuSOLVER: in place and column-major, with workspace and pointers made beforehand."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

import cupy
import numpy as np

from chol.cuda.cusolver import Fill, Handle
from chol_conformance.bench.inputs import Workbench, problem
from chol_conformance.bench.stopwatch import Run, copies_for, time_calls
from chol_conformance.bench.workload import Workload
from chol_conformance.model.case import Operation
from chol_conformance.targets.arrays.interface import Arrays, Native, UnsupportedError

_LONGEST_LOOP = 256

_Launch = Callable[[], None]


def time_routine(arrays: Arrays, routine: str, workload: Workload) -> Run:
    """The triangle is the fill mode."""
    if workload.operation is not Operation.FACTOR or routine not in _ROUTINES:
        raise UnsupportedError("of bare cuSOLVER, only Xpotrf, potrf and potrfBatched are timed")
    if routine != "batched" and workload.batch > _LONGEST_LOOP:
        raise UnsupportedError(f"a loop over more than {_LONGEST_LOOP} matrices is not timed")
    (form,), _ = problem(workload)
    copies = 1 + copies_for(workload.input_bytes)
    source, *buffers = Workbench(arrays, workload).operand(form.transposed(), copies)
    info = cupy.ones(workload.batch, np.int32)

    def restore() -> None:
        for buffer in buffers:
            buffer[...] = source
        arrays.wait(source)

    with closing(Handle()) as handle:
        handle.set_stream(cupy.cuda.get_current_stream().ptr)
        fill = Fill.UPPER if workload.upper else Fill.LOWER
        launches = [_ROUTINES[routine](handle, fill, workload, buffer, info) for buffer in buffers]
        seconds, _ = time_calls(lambda launch: launch(), launches, arrays.wait, restore)
    # Every sample begins with the first buffer.
    return Run(seconds, source.swapaxes(-1, -2), buffers[0].swapaxes(-1, -2), info)


def _members(a: Native, count: int) -> range:
    return range(a.data.ptr, a.data.ptr + a.nbytes, a.nbytes // count)


def _batched(handle: Handle, fill: Fill, workload: Workload, a: Native, info: Native) -> _Launch:
    n, members = workload.n, _members(a, workload.batch)
    pointers = cupy.asarray(np.arange(members.start, members.stop, members.step, dtype=np.int64))
    return lambda: handle.potrf_batched(fill, n, a.dtype, pointers.data.ptr, n, info.data.ptr, len(members))


def _xpotrf(handle: Handle, fill: Fill, workload: Workload, a: Native, info: Native) -> _Launch:
    n = workload.n
    device_bytes, host_bytes = handle.xpotrf_workspace(fill, n, a.dtype, n)
    device, host = cupy.empty(device_bytes + 1, np.uint8), np.empty(host_bytes + 1, np.uint8)

    def launch() -> None:
        workspace = (device.data.ptr, device_bytes, host.ctypes.data, host_bytes)
        for member, status in zip(_members(a, workload.batch), _members(info, workload.batch), strict=True):
            handle.xpotrf(fill, n, a.dtype, member, n, *workspace, status)

    return launch


def _potrf(handle: Handle, fill: Fill, workload: Workload, a: Native, info: Native) -> _Launch:
    n = workload.n
    elements = handle.potrf_workspace(fill, n, a.dtype, a.data.ptr, n)
    work = cupy.empty(elements + 1, a.dtype)

    def launch() -> None:
        for member, status in zip(_members(a, workload.batch), _members(info, workload.batch), strict=True):
            handle.potrf(fill, n, a.dtype, member, n, work.data.ptr, elements, status)

    return launch


_ROUTINES = {"batched": _batched, "xpotrf": _xpotrf, "potrf": _potrf}
