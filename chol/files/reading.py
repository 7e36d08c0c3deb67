"""Opening a file, and telling its format from its content."""

from __future__ import annotations

import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, cast

from numpy.typing import NDArray

from chol.errors import InputError
from chol.files import matrix_market, npy, octave, table
from chol.files.cells import numbered_lines
from chol.files.options import ReadOptions

# Decoding takes up to this many bytes for each byte of text.
_TEXT_OVERHEAD = 8
_CHUNK = 1 << 20
_MARKED_ENCODINGS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


def read_matrix(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    note: Callable[[str], object] = lambda text: None,
) -> NDArray[Any]:
    """The matrix in a file, or from NumPy's formats a batch of shape `(..., n, n)`.

    The file's dtype is kept, in native byte order; integers, booleans and text become float64 or complex128.
    `note` is told whatever was skipped or inferred, such as a title or labels.

    Raises:
        InputError: The file is unreadable, empty, ragged, ambiguous, not square or over the memory limit.
    """
    options = options or ReadOptions()
    try:
        with Path(path).open("rb") as file:
            source = file if file.seekable() else io.BytesIO(_read_all(file, options, 1))
            if _start(source).startswith(b"\x1f\x8b"):
                return _read(cast("IO[bytes]", gzip.GzipFile(fileobj=source)), options, note)
            return _read(source, options, note)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: it is damaged or cut short ({error}). Copy or save it again.") from None
    except OSError as error:
        raise InputError(f"{path}: it cannot be read: {error.strerror or error}") from None


def _read(file: IO[bytes], options: ReadOptions, note: Callable[[str], object]) -> NDArray[Any]:
    start = _start(file)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return npy.read_archive(file, options, note)
    if start.startswith(b"\x93NUMPY"):
        _refuse_key(options)
        return npy.read_array(file, options)
    if re.match(rb"\x80[\x02-\x05]", start):
        raise InputError("it is a pickle, which could run code when loaded. Save the matrix with numpy.save.")
    text = _decode(_read_all(file, options, _TEXT_OVERHEAD)).replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise InputError("it is empty. Check the step that wrote it.")
    if octave.recognises(text):
        return octave.parse(text, options, note)
    _refuse_key(options)
    lines = numbered_lines(text)
    if re.match(r"\s*%+\s*matrixmarket", text, re.IGNORECASE) or "%%MatrixMarket matrix" in text:
        return matrix_market.parse(lines, options)
    if re.search(r"\.mtx(\.gz)?$", str(getattr(file, "name", "")), re.IGNORECASE):
        # Three entries of a coordinate file would pass for a 3 x 3 table.
        raise InputError(f"line 1 must be a Matrix Market banner, such as '{matrix_market.EXAMPLE_BANNER}'.")
    return table.parse(lines, options, note)


def _refuse_key(options: ReadOptions) -> None:
    if options.key is not None:
        raise InputError(
            "--key chooses an array of an .npz or Octave file, and this is not one. Leave it out."
        )


def _start(file: IO[bytes]) -> bytes:
    start = file.read(8)
    file.seek(0)
    return start


def _read_all(file: IO[bytes], options: ReadOptions, overhead: int) -> bytes:
    """Read in pieces: a compressed file or a pipe does not say how long it is."""
    content = bytearray()
    while chunk := file.read(_CHUNK):
        content += chunk
        options.require_room(len(content) * overhead, "even the part read so far")
    return bytes(content)


def _decode(content: bytes) -> str:
    encoding = next((name for marks, name in _MARKED_ENCODINGS.items() if content.startswith(marks)), None)
    try:
        text = content.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError:
        # Windows code pages differ only in letters, which can only be in labels.
        text = content.decode("cp1252", errors="replace")
    if re.search(r"[\x00-\x08]", text):
        raise InputError(
            "it is neither text nor a NumPy file. Save the matrix as .npy, .npz, Matrix Market or CSV."
        )
    return text
