"""Giving a case's matrix to a bare routine, which takes only a leading dimension.

A case's triangle is always the routine's `uplo`, so that a report's "lower" means `CUBLAS_FILL_MODE_LOWER`.
To that end a row-major layout has its two matrix axes exchanged, and holds the case's matrix by columns.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from chol_conformance.inputs.layouts import Layout
from chol_conformance.model.case import Case, Operation
from chol_conformance.model.outcome import Operand
from chol_conformance.operations import DEFINITIONS
from chol_conformance.targets.adapter import Adapter, Answer
from chol_conformance.targets.arrays.interface import (
    Native,
    UnsupportedError,
    require_distinct_elements,
    require_native_byte_order,
)


def by_columns(a: Operand) -> Operand:
    *batch, down, across = a.strides
    m, n = a.shape[-2:]
    if not m * n or ((down == 1 or m == 1) and (across >= m or n == 1)):
        return a
    if across != 1 or down < n:
        raise UnsupportedError("it takes only a leading dimension, which cannot express these strides")
    if m != n:
        return Layout(order="transposed", padding=down - n).place(a.view(), a.buffer[0])
    turned = replace(a, buffer=a.buffer.copy(), strides=(*batch, across, down))
    replace(turned, writeable=True).view()[...] = a.view()
    return turned


class BareAdapter(Adapter):
    """Its `via` is a `Binding`."""

    # On a GPU that others fill, our own workspace or handle cannot be had. That says nothing of the routine.
    REFUSALS = ("Out of memory allocating", "cusolverDnCreate returned", "cublasCreate_v2 returned")

    def accept(self, case: Case, operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        require_native_byte_order(operands[0].buffer)
        if self.overwrites_input(case):
            require_distinct_elements(operands[0])
        return by_columns(operands[0]), *operands[1:]

    def overwrites_input(self, case: Case) -> bool:
        scribbles = any(routine.get("overwrites_a") for routine in self.via.routines.values())
        return scribbles or not DEFINITIONS[case.operation].has_sides

    def call(self, operation: Operation, operands: Sequence[Native], options: Mapping[str, Any]) -> Answer:
        self.via.guards, self.via.admitted = [], None
        answer = super().call(operation, operands, options)
        admitted = None if self.via.admitted is None else self.via.admitted.reshape(-1)
        return replace(answer, guards=tuple(self.via.guards), admitted=admitted)
