"""The judge: verdicts from backward error and from the truth by construction. It trusts no solver."""

from chol_conformance.judge.verdict import judge

__all__ = ["judge"]
