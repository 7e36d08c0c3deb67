"""What the cases of every operation share: suites, validity, support, and the making of their inputs."""

from chol_conformance.cases.making import make_trial
from chol_conformance.cases.suites import SUITES, suite
from chol_conformance.cases.support import why_unsupported
from chol_conformance.cases.users import user_cases
from chol_conformance.cases.validity import truth_of
from chol_conformance.inputs.trial import Trial

__all__ = ["SUITES", "Trial", "make_trial", "suite", "truth_of", "user_cases", "why_unsupported"]
