"""The list as expectations, which are stored so that a run need not read the history."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from chol.cuda import pins
from chol_conformance.advice import declarations
from chol_conformance.advice.derivation import FaultList
from chol_conformance.advice.fault import Fault
from chol_conformance.expectations.entry import Expectation


def expectations(found: FaultList) -> Iterator[Expectation]:
    """Each declared fault is known on every release but those in which the records show it fixed."""
    recorded = {fault.id: fault for fault in found.nvidia}
    for declaration in declarations.declared():
        fault = recorded.get(declaration.id)
        for pattern in declaration.patterns:
            if fault is None or not any(span.first_good for span in fault.spans):
                yield pattern
            else:
                library = fault.library.lower()
                yield from (replace(pattern, library=library, versions=v) for v in _unfixed(fault, library))


def _unfixed(fault: Fault, library: str) -> Iterator[str]:
    """Ranges of the library's versions. One that a bad release shares with a good one counts as bad."""

    def version(release: str) -> str:
        return pins.releases()[release][library]

    for earlier, span in itertools.pairwise((None, *fault.spans)):
        bounds = []
        if span and earlier and span.last_good:
            good = version(span.last_good)
            bounds.append(f">={good}" if good == version(span.first_bad) else f">{good}")
        if span and span.first_good:
            good = version(span.first_good)
            bounds.append(f"<={good}" if good == version(span.last_bad) else f"<{good}")
        yield ",".join(bounds)
