"""NumPy: its arrays express every layout."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from chol_conformance.model.outcome import Array, Operand
from chol_conformance.targets.arrays.interface import Arrays, Pending

# BLAS kernels may round differently at another alignment, which must not pass for a change on a repeat.
_ALIGNMENT = 64
_PROT_NONE = 0
_M_PERTURB = -6
_LIBC = ctypes.CDLL(None)
_mallopt = getattr(_LIBC, "mallopt", lambda option, value: 0)


class NumpyArrays(Arrays):
    def upload(self, host: Array) -> Array:
        memory = np.empty(host.nbytes + _ALIGNMENT, np.uint8)
        return _copy_into(memory, -memory.ctypes.data % _ALIGNMENT, host)

    def upload_at_edge(self, host: Array) -> Array:
        edge = (host.nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, edge + mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
        last_page = ctypes.c_void_p(memory.ctypes.data + edge)
        if _LIBC.mprotect(last_page, ctypes.c_size_t(mmap.PAGESIZE), _PROT_NONE):
            raise OSError("mprotect refused to set up a guard page")
        return _copy_into(memory, edge - host.nbytes, host)

    def window(self, flat: Array, operand: Operand) -> Array:
        return Operand(flat, operand.offset, operand.shape, operand.strides, operand.writeable).view()

    def read_back(self, memory: Array, operand: Operand) -> Pending:
        return lambda: memory

    def download(self, array: Array) -> Array:
        return np.array(array)

    def overlap(self, array: Array, memory: Array) -> bool:
        return isinstance(array, np.ndarray) and np.may_share_memory(array, memory)

    @contextmanager
    def dirty_memory(self) -> Iterator[None]:
        _mallopt(_M_PERTURB, 1)  # glibc then fills what it hands out with 0xFE: as floats, below -1e38
        try:
            yield
        finally:
            _mallopt(_M_PERTURB, 0)


def _copy_into(memory: Array, start: int, host: Array) -> Array:
    copy: Array = np.ndarray(host.shape, host.dtype, memory, start)
    copy[...] = host
    return copy


arrays = NumpyArrays
