"""Expected faults: the entries, the TOML file that lists them, and keeping that file true."""

from chol_conformance.expectations.entry import Expectation, mark
from chol_conformance.expectations.review import review
from chol_conformance.expectations.shipped import known_faults
from chol_conformance.expectations.storage import FORMAT, read, write
from chol_conformance.expectations.update import regenerate

__all__ = ["FORMAT", "Expectation", "known_faults", "mark", "read", "regenerate", "review", "write"]
