"""Catching a mistyped function before a run clears earlier results. Only a worker can import it."""

from __future__ import annotations

import re
from pathlib import Path

from chol.errors import CholError, InputError, UnavailableError
from chol_conformance.run.plan import Plan
from chol_conformance.targets import resolve
from chol_conformance.worker import Worker


def why_misnamed(plan: Plan, python: Path | None) -> CholError | None:
    """The error for the first named function that does not exist. One that fails to load is a result."""
    for target in map(resolve, () if plan.optional else plan.targets):
        if target.library != "function":
            continue
        try:
            with Worker(target, python, timeout=plan.timeout):
                pass
        except CholError as error:
            absent = re.search(r"No module named '([\w.]+)'", str(error))
            own_module = absent and target.option.replace(":", ".").startswith(f"{absent[1]}.")
            if own_module or isinstance(error, InputError):
                kind = UnavailableError if own_module else InputError
                return kind(f"cannot run {target.name}: {error}\nThe earlier results are left as they were.")
    return None
