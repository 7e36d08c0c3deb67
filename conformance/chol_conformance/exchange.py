"""The names of `model.outcome`, at the path that release 0.1.0 gave them."""

from chol_conformance.model.outcome import Array, Call, Mishap, Operand, Outcome, Raised, Reply, Variant

__all__ = ["Array", "Call", "Mishap", "Operand", "Outcome", "Raised", "Reply", "Variant"]
