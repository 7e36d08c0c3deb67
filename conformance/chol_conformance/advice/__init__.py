"""The one list of faults, derived from records, and what follows from it for a pin."""

from chol_conformance.advice.choice import Choice
from chol_conformance.advice.derivation import FaultList, derive, shipped
from chol_conformance.advice.fault import Fault, Presence, Span
from chol_conformance.advice.harm import Harm, harm_of
from chol_conformance.advice.routines import Scope

__all__ = [
    "Choice", "Fault", "FaultList", "Harm", "Presence", "Scope", "Span", "derive", "harm_of", "shipped",
]  # fmt: skip
