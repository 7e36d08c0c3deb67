"""One command at a time in an output folder. The system drops a lock when its holder dies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from chol.errors import InputError

_PREFIX = ".chol.lock"


@contextmanager
def reserved(folder: Path, request: str = "", shard: tuple[int, int] | None = None) -> Iterator[None]:
    """Make `folder` and hold it. Different shards of one `request` may hold it together."""
    siblings = f"{_PREFIX}-{request}-"
    own = folder / (f"{siblings}{shard[0]}" if shard else _PREFIX)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_holding(own))
            for other in folder.glob(f"{_PREFIX}*"):
                if other != own and not (shard and other.name.startswith(siblings)):
                    with _holding(other):
                        pass  # a killed command left it
        except Timeout:
            raise InputError(
                f"another chol-conformance command is writing to {folder}. "
                "Wait for it, or name another folder with -o."
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot use {folder} as the output folder: {error.strerror}. Name another with -o."
            ) from None
        yield


@contextmanager
def _holding(path: Path) -> Iterator[None]:
    with FileLock(path, timeout=0):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes no file that is open
                path.unlink()
