"""Writing a matrix in the format that a file name asks for, to the last bit."""

from __future__ import annotations

import gzip
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from chol.atomic import replacing
from chol.errors import InputError


def _write_table(file: IO[bytes], a: NDArray[Any], delimiter: str) -> None:
    for row in a:
        file.write((delimiter.join(map(repr, row.tolist())) + "\n").encode())


def _write_matrix_market(file: IO[bytes], a: NDArray[Any]) -> None:
    field = "complex" if a.dtype.kind == "c" else "real"
    file.write(f"%%MatrixMarket matrix array {field} general\n{len(a)} {len(a)}\n".encode())
    for column in a.T:
        _write_table(file, np.stack([column.real, column.imag] if field == "complex" else [column], 1), " ")


_WRITERS: dict[str, Callable[[IO[bytes], NDArray[Any]], None]] = {
    ".npy": np.save,
    ".npz": lambda file, a: np.savez_compressed(file, matrix=a),
    ".mtx": _write_matrix_market,
    ".csv": partial(_write_table, delimiter=","),
    ".tsv": partial(_write_table, delimiter="\t"),
    ".txt": partial(_write_table, delimiter=" "),
}


def check_destination(path: Path, ndim: int) -> str:
    """The suffix of the format that `path` asks for, if an array of `ndim` axes can be written there."""
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _WRITERS or name.endswith(".npz.gz"):
        raise InputError(f"{path}: the name does not give a format. End it with one of {' '.join(_WRITERS)}")
    if ndim != 2 and suffix not in (".npy", ".npz"):
        raise InputError(f"{path}: a {suffix} file holds one matrix, and this is a batch. Use .npy or .npz.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: it exists and is not a plain file. Choose another name.")
    return suffix


def write_matrix(path: str | os.PathLike[str], a: NDArray[Any]) -> None:
    """Write `a` as .npy, .npz, .mtx, .csv, .tsv or .txt, gzipped if the name ends in .gz, or not at all."""
    path = Path(path)
    write = _WRITERS[check_destination(path, a.ndim)]
    try:
        with replacing(path) as file:
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
                    write(cast("IO[bytes]", packed), a)
            else:
                write(file, a)
    except OSError as error:
        # Its own message names the draft, which the user has never heard of.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
