"""The names of `model.case`, at the path that release 0.1.0 gave them."""

from chol_conformance.model.case import DTYPES, Case, Operation, Scenario, Triangle, Truth

__all__ = ["DTYPES", "Case", "Operation", "Scenario", "Triangle", "Truth"]
