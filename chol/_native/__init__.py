"""The C++ extension, which an install without a compiler lacks.

Import `chol._native.extension` only where `WHY_MISSING` is None.
"""

from __future__ import annotations

import importlib
import sys

from chol.errors import UnavailableError, UnsupportedMethodError

_REINSTALL = "Install g++ or clang++ and Python's headers, and then install chol again, with no cache"


class MissingExtensionError(UnavailableError, UnsupportedMethodError):
    """A method that lives in the extension was asked for by name."""


def _why_missing() -> str | None:
    # The suite lends this package to other interpreters, and loading the stable ABI would crash these.
    if sys.implementation.name != "cpython" or "t" in getattr(sys, "abiflags", ""):
        return "chol's C++ extension needs CPython with the GIL. Use such an interpreter."
    try:
        importlib.import_module("chol._native.extension")
    except ModuleNotFoundError:
        return f"chol was installed without its C++ extension. {_REINSTALL}."
    except ImportError as error:
        return f"chol's C++ extension does not load ({error}). {_REINSTALL}."
    return None


WHY_MISSING = _why_missing()
