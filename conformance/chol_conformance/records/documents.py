"""Reading a JSON file of ours, plain or compressed, and saying what is wrong with a damaged one."""

from __future__ import annotations

import json
import lzma
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import msgspec

from chol.errors import InputError

RESULTS = b',\n"results": [\n'
END = b"\n]}\n"
_MAX_BYTES = 256 << 20  # about a hundred full records; a small compressed file must not exhaust memory


def opened(path: Path) -> BufferedIOBase:
    return lzma.open(path) if path.suffix == ".xz" else path.open("rb")


def load(path: Path) -> Any:
    """The parser is Python's: msgspec's refuses the lone surrogates that a file name may hold."""
    try:
        with opened(path) as file:
            data = file.read(_MAX_BYTES + 1)
    except EOFError:
        raise damaged(path, "it is truncated") from None
    except lzma.LZMAError:
        raise damaged(path, "it is not sound xz data") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} holds over {_MAX_BYTES >> 20} MiB, which is too large for a record.")
    try:
        return json.loads(_whole_lines(data))
    except json.JSONDecodeError as error:
        if not data.strip():
            raise damaged(path, "it is empty") from None
        if error.pos and (error.pos >= len(error.doc.rstrip()) or not error.doc.rstrip().endswith("}")):
            raise damaged(path, f"it is truncated at line {error.lineno}") from None
        raise damaged(path, f"it is not JSON at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise damaged(path, "it is not JSON") from None


def _whole_lines(data: bytes) -> bytes:
    """An incomplete record less its last line, if that is being appended or was cut short by a kill."""
    head, found, body = data.partition(RESULTS)
    if not found or b'"complete": false' not in head:
        return data
    # A reader may see the old ending, and then a part of what took its place.
    *lines, last = body.partition(END)[0].split(b",\n")
    with suppress(ValueError, RecursionError):
        lines.append(last[: json.JSONDecoder().raw_decode(last.decode())[1]])
    return head + found + b",\n".join(lines) + END


def check_version(path: Path, document: dict[str, Any], kind: str, newest: int) -> None:
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise damaged(path, "it has no format version")
    if version > newest:
        raise InputError(
            f"{path} has {kind} format {version}, and this chol reads formats up to {newest}. "
            "Upgrade chol to the release that wrote it."
        )


@contextmanager
def validating(path: Path) -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise damaged(path, str(error)[:400].replace(" - at `$.", ", at `")) from None


def damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} is damaged: {problem}. Copy it again, or repeat the run that wrote it.")
