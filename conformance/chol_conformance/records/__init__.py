"""Records: what a run stores, and all that comparisons and reports read."""

from chol_conformance.records.history import BASELINES
from chol_conformance.records.names import file_name
from chol_conformance.records.record import (
    Behaviour,
    Environment,
    Finding,
    Known,
    Library,
    Record,
    Result,
    Sketch,
    Status,
    Timing,
)
from chol_conformance.records.shards import merge
from chol_conformance.records.storage import SCHEMA, read, read_all, write
from chol_conformance.records.stored import FORMAT_VERSION

__all__ = [
    "BASELINES",
    "FORMAT_VERSION",
    "SCHEMA",
    "Behaviour",
    "Environment",
    "Finding",
    "Known",
    "Library",
    "Record",
    "Result",
    "Sketch",
    "Status",
    "Timing",
    "file_name",
    "merge",
    "read",
    "read_all",
    "write",
]
