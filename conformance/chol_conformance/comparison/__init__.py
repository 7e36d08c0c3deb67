"""Comparisons: what differs between records, grouped by cause. They are data; `reports` renders them."""

from chol_conformance.comparison.analysis import Comparison, Gap, Steady, compare
from chol_conformance.comparison.changes import difference
from chol_conformance.comparison.columns import Column
from chol_conformance.comparison.grouping import group_faults
from chol_conformance.comparison.history import Change, Clause, Flip, Group, History, Kind
from chol_conformance.comparison.speed import SpeedChange

__all__ = [
    "Change",
    "Clause",
    "Column",
    "Comparison",
    "Flip",
    "Gap",
    "Group",
    "History",
    "Kind",
    "SpeedChange",
    "Steady",
    "compare",
    "difference",
    "group_faults",
]
