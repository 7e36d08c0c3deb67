"""NumPy's .npy and .npz files. The header is judged before any data is read."""

from __future__ import annotations

import io
import math
import tokenize
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from chol.errors import InputError
from chol.files.options import ReadOptions

_LONGEST_HEADER = 1 << 14
_CHUNK = 1 << 16  # entries read at a time, so that the file is never held beside the array


@dataclass(frozen=True, slots=True)
class _Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def is_square(self) -> bool:
        return len(self.shape) >= 2 and self.shape[-1] == self.shape[-2]


def read_array(file: IO[bytes], options: ReadOptions) -> NDArray[Any]:
    header = _read_header(file)
    dtype = _working_dtype(header.dtype)
    if not header.is_square and not (options.rectangular and len(header.shape) >= 2):
        raise InputError(f"the array has shape {header.shape}, which is not square. It must be (..., n, n).")
    if min(header.shape) <= 0:
        raise InputError(f"the array is empty: its shape is {header.shape}. Check the step that wrote it.")
    count = math.prod(header.shape)
    options.require_room(count * dtype.itemsize, f"a {dtype} array of shape {header.shape}")
    array, each = np.empty(count, dtype), header.dtype.itemsize
    for start in range(0, count, _CHUNK):
        part = array[start : start + _CHUNK]
        if len(data := file.read(part.size * each)) < part.size * each:
            found, size = start * each + len(data), count * each
            raise InputError(f"it is cut short: {found} of {size} bytes of data. Copy or save it again.")
        part[:] = np.frombuffer(data, header.dtype)
    if file.read(1):
        raise InputError("more data follows the array. Save one array to a file, or several to an .npz file.")
    return array.reshape(header.shape, order="F" if header.fortran_order else "C")


def read_archive(file: IO[bytes], options: ReadOptions, note: Callable[[str], object]) -> NDArray[Any]:
    try:
        with zipfile.ZipFile(file) as archive:
            key = _choose(archive, options, note)
            with archive.open(f"{key}.npy") as member:
                return read_array(member, options)
    except RuntimeError as error:  # a password, or a compression that zipfile lacks
        raise InputError(f"the archive cannot be opened ({error}). Save it with numpy.savez.") from None


def _choose(archive: zipfile.ZipFile, options: ReadOptions, note: Callable[[str], object]) -> str:
    keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not keys:
        raise InputError(
            "it is a zip archive with no NumPy arrays. Save a spreadsheet as CSV, a tensor with numpy.save."
        )
    if options.key is None and {"format", "shape", "data"} <= set(keys):
        raise InputError("it is a SciPy sparse matrix. Save it with scipy.io.mmwrite, or as a dense array.")

    def is_square(key: str) -> bool:
        with archive.open(f"{key}.npy") as member:
            return _read_header(member).is_square

    return options.choose(keys, is_square, note)


def _read_header(file: IO[bytes]) -> _Header:
    """Leaves `file` at the first byte of data."""
    start = io.BytesIO(file.read(_LONGEST_HEADER))
    try:
        first_version = np.lib.format.read_magic(start) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        header = _Header(*read(start))
    except (RecursionError, SyntaxError, TypeError, ValueError, tokenize.TokenError):
        raise InputError("its .npy header is damaged or cut short. Copy or save it again.") from None
    file.seek(start.tell())
    return header


def _working_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    if stored.hasobject:
        raise InputError(
            "it holds pickled objects, which could run code when loaded. Save a.astype(float) instead."
        )
    if stored.kind in "biu":
        return np.dtype(np.float64)
    if stored.char not in "fdFD":
        raise InputError(f"its dtype is {stored}. Save it as float32, float64, complex64 or complex128.")
    return np.dtype(stored.char)
