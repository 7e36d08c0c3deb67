"""The script that starts a worker under any interpreter: `python boot.py SOCKET_FD PACKAGE_FOLDER...`.

It forks. The child serves requests. The first process stays as its guardian: it runs none of the target's
code, so it always notices when its standard input closes, as it does however the parent dies, and it then
kills the worker and all that the worker started. It exits with the worker's status, or 128 + its signal.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


class Loan:
    """Finds our own packages in the parent's folders, and nothing else that lies beside them."""

    def __init__(self, packages: list[str]) -> None:
        self._folders = {Path(package).name: str(Path(package).parent) for package in packages}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _work(socket_fd: int, packages: list[str]) -> None:
    os.setpgid(0, 0)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(socket_fd, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    sys.meta_path.insert(0, Loan(packages))
    from chol_conformance.worker.service import serve

    try:
        serve(socket_fd)
    except SystemExit as leaving:  # Python would first wait for every thread that the target has started
        if isinstance(leaving.code, str):
            print(leaving.code)
        os._exit(leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None))


def _guard(worker: int) -> int:
    def kill_worker() -> None:
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(OSError):
                kill(worker, signal.SIGKILL)

    def await_parent() -> None:
        os.read(0, 1)
        kill_worker()

    signal.signal(signal.SIGTERM, lambda *_: kill_worker())
    threading.Thread(target=await_parent, daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    with contextlib.suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
    while orphans := _orphans():
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, 0)
    return 128 - code if code < 0 else code


def _orphans() -> list[int]:
    """Descendants of the worker, even in sessions of their own, which Linux has handed to the guardian."""
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return []
    orphans = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                orphans.append(int(stat.parent.name))
    return orphans


def main() -> None:
    socket_fd = int(sys.argv[1])
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if worker := os.fork():
        os.close(socket_fd)
        os._exit(_guard(worker))
    _work(socket_fd, sys.argv[2:])


if __name__ == "__main__":
    main()
