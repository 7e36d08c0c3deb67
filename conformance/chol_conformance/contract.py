"""The names of `model.contract`, at the path that release 0.1.0 gave them."""

from chol_conformance.model.contract import Contract, Failure, NonFinite, Reads

__all__ = ["Contract", "Failure", "NonFinite", "Reads"]
