"""Getting a kernel onto a GPU: from this process, from the disk cache, or from NVRTC, now or later."""

from __future__ import annotations

import functools
import threading
from contextlib import suppress

from chol._gpu import cache, calls
from chol._gpu.device import Gpu
from chol._kernels.sources import Source
from chol.cuda.driver import Constant
from chol.cuda.nvrtc import Compiler
from chol.errors import CholError

_modules: dict[tuple[Gpu, Source], int] = {}
_loading: dict[tuple[Gpu, Source], threading.Lock] = {}

_asked: set[tuple[Gpu, Source]] = set()
_waiting: list[tuple[Gpu, Source]] = []
_worker: threading.Thread | None = None
_guard = threading.Lock()


@functools.cache
def function(gpu: Gpu, source: Source, name: str, *, dynamic_shared: bool) -> int:
    """The driver's handle of a kernel, which is compiled first if need be."""
    load(gpu, source)
    with gpu.current():
        handle = calls.create("cuModuleGetFunction", _modules[gpu, source], name.encode())
        if dynamic_shared:
            most = Constant.FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            calls.call("cuFuncSetAttribute", handle, most, gpu.shared_limit)
    return handle


def is_loaded(gpu: Gpu, source: Source) -> bool:
    return (gpu, source) in _modules


def is_compiled(gpu: Gpu, source: Source) -> bool:
    return is_loaded(gpu, source) or cache.read(_entry(gpu.compiler, source)) is not None


def load(gpu: Gpu, source: Source) -> None:
    with _loading.setdefault((gpu, source), threading.Lock()):
        if not is_loaded(gpu, source):
            code = compiled(gpu.compiler, source)
            with gpu.current():
                _modules[gpu, source] = calls.create("cuModuleLoadData", code)


def compiled(compiler: Compiler, source: Source) -> bytes:
    entry = _entry(compiler, source)
    if (code := cache.read(entry)) is None:
        code = _fitted(compiler, source).compile(source.text(), source.file).code
        cache.write(entry, code)
    return code


def load_later(gpu: Gpu, source: Source) -> bool:
    """Whether it is loaded. If not, a thread of its own will do that, taking the latest wish first."""
    global _worker
    if (gpu, source) in _asked:
        return is_loaded(gpu, source)
    with _guard, suppress(RuntimeError):  # no thread can start once Python is shutting down
        _asked.add((gpu, source))
        _waiting.append((gpu, source))
        if _worker is None:
            # Not a daemon: NVRTC crashes if the process exits under it.
            worker = threading.Thread(target=_serve, name="chol kernel compiler", daemon=False)
            worker.start()
            _worker = worker
    return False


def _serve() -> None:
    global _worker
    while True:
        with _guard:
            if not _waiting or not threading.main_thread().is_alive():
                _worker = None
                return
            gpu, source = _waiting.pop()
        with suppress(CholError):  # the stand-in goes on serving
            load(gpu, source)


def _entry(compiler: Compiler, source: Source) -> str:
    return cache.name_for(_fitted(compiler, source).identity, source.text())


def _fitted(compiler: Compiler, source: Source) -> Compiler:
    return compiler.with_own_instructions() if source.own_instructions else compiler
