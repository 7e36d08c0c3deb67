"""Putting chol under PyTorch's own operators, and taking it out again."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from chol.torch._choices import calls
from chol.torch._overrides import Overrides

_guard = threading.RLock()
_library: Any = None
_always = False
_overridden: set[str] = set()


def install(*, always: bool = False) -> None:
    """Run PyTorch's Cholesky, its derivative, and its triangular and Cholesky solves and inverse on chol.

    It holds for all threads, and for code that is already compiled. A second call changes only `always`.

    Args:
        always: Take every call that chol can serve, even where PyTorch's own kernel is faster.
    """
    global _library, _always
    with _guard:
        if _library is None:
            calls(clear=True)
        elif _always == always:
            return
        uninstall()
        devices = ("CPU", "CUDA") if torch.backends.cuda.is_built() else ("CPU",)
        overrides = [Overrides(device, always) for device in devices]
        _library, _always = torch.library.Library("aten", "IMPL"), always
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for each in overrides:
                for (name, key), kernel in each.kernels.items():
                    _library.impl(name, kernel, key, with_keyset=True, allow_override=True)
                    _overridden.add(name)
        _forget_dispatch()


def uninstall() -> None:
    """Put PyTorch's own kernels back. No other thread may be in one of the operators."""
    global _library
    with _guard:
        if _library is not None:
            _library._destroy()
            _library = None
            _forget_dispatch()


def _forget_dispatch() -> None:
    """The compiler's dispatcher remembers where it found each kernel, even once that is gone."""
    for name in _overridden:
        operator, _, overload = name.partition(".")
        getattr(getattr(torch.ops.aten, operator), overload or "default")._dispatch_cache.clear()


@contextmanager
def installed(*, always: bool = False) -> Iterator[None]:
    """`install()` for a block, after which things are as they were."""
    was_installed, was_always = _library is not None, _always
    install(always=always)
    try:
        yield
    finally:
        if was_installed:
            install(always=was_always)
        else:
            uninstall()
