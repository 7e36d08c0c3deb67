"""Running cases on targets: from a selection to records."""

from chol_conformance.run.attempt import Attempt, try_case
from chol_conformance.run.plan import Plan, Setting
from chol_conformance.run.runner import Run, run_cases

__all__ = ["Attempt", "Plan", "Run", "Setting", "run_cases", "try_case"]
