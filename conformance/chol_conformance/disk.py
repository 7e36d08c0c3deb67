"""Writing results, so that a failure names the file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chol.atomic import replacing
from chol.errors import UnavailableError


class WriteError(UnavailableError, OSError):
    """The system refused a write. The file holds what it held before."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """For a block that writes `path`: the system's error for a full disk or quota names no file."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"cannot write {path}: {error.strerror or error}. What was written before is intact. "
            "Check the space, limits and permissions there, or name another place."
        ) from None


def write(path: Path, data: bytes) -> Path:
    """Readers see the old content or the new, never a part."""
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(data)
    return path
