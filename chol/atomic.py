"""Writing a file so that readers see the old content or the new, never a part."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block finishes.

    A symbolic link is followed. A file that is replaced keeps its mode and, as far as is allowed, its owner.
    A device or a pipe has no content to replace, so it is written directly.
    """
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        # The draft of a private file must never be open to others, even while it is empty.
        with open(
            draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)
        ) as file:
            if old:
                _copy_access(old, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # a user may change only the group, and only to one of their own
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        draft.chmod(stat.S_IMODE(old.st_mode))
