"""Cases, and the inputs made from them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chol_conformance.cases.suites import SUITES, suite
    from chol_conformance.cases.support import truth_of, why_unsupported
    from chol_conformance.cases.trial import Trial, make_trial
    from chol_conformance.cases.users import user_cases

__all__ = ["SUITES", "Trial", "make_trial", "suite", "truth_of", "user_cases", "why_unsupported"]


def __getattr__(name: str) -> Any:
    # `contract` imports `cases.case`, and these modules import `contract`. A worker needs none of them.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{m}") for m in ("suites", "support", "trial", "users"))
    globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
    return globals()[name]
