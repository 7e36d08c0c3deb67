"""The operations that the suite judges. Each is one definition: operands, results, families and checks."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from chol.errors import InputError
from chol_conformance.model.case import Operation
from chol_conformance.operations.cholesky import Factor, Inverse, Solve
from chol_conformance.operations.cholesky_gradient import CholeskyGradient
from chol_conformance.operations.definition import Definition
from chol_conformance.operations.eigh import Eigh
from chol_conformance.operations.lu import Lu
from chol_conformance.operations.qr import Qr
from chol_conformance.operations.svd import Svd
from chol_conformance.operations.triangular_solve import TriangularSolve

DEFINITIONS: dict[Operation, Definition] = {
    each.name: each
    for each in (
        Factor(),
        Solve(),
        Inverse(),
        TriangularSolve(),
        Lu(),
        Qr(),
        Eigh(),
        Svd(),
        CholeskyGradient(),
    )
}
GROUPS = tuple(dict.fromkeys(definition.group for definition in DEFINITIONS.values()))
CHOICES = tuple(dict.fromkeys((*GROUPS, *map(str, DEFINITIONS), "all")))


def named(names: Iterable[str]) -> tuple[Operation, ...]:
    """The operations that these `CHOICES` stand for."""
    chosen = set(names)
    for name in sorted(chosen - set(CHOICES)):
        close = difflib.get_close_matches(name.lower(), CHOICES, n=1)
        advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(CHOICES)}."
        raise InputError(f"there is no operation {name!r}; {advice}")
    return tuple(name for name, each in DEFINITIONS.items() if chosen & {name, each.group, "all"})


def with_companions(operations: Iterable[Operation]) -> tuple[Operation, ...]:
    """These, and the others of their groups."""
    return named(DEFINITIONS[operation].group for operation in operations)


DEFAULT = named(GROUPS[:1])  # what a run takes when it is not told
