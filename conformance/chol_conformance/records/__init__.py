"""Records: what a run stores, and all that comparisons and reports read."""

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
from chol_conformance.records.storage import (
    BASELINES,
    FORMAT_VERSION,
    SCHEMA,
    file_name,
    read,
    read_all,
    write,
)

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
