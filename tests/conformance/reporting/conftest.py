"""Records built to order, over a full product of cases, so that a test can plant any pattern in them."""

import itertools
from dataclasses import replace

import pytest

from chol_conformance.cases.case import DTYPES, Case, Triangle, Truth
from chol_conformance.records import (
    Behaviour,
    Environment,
    Finding,
    Known,
    Library,
    Record,
    Result,
    Sketch,
    Status,
)

TRUTHS = {
    "wishart": Truth.FACTORS,
    "negative-pivot": Truth.FAILS,
    "nan-pivot": Truth.FAILS,
    "semi-definite": Truth.BORDERLINE,
}
CUSOLVER = {"12.6.3": "11.7.1.2", "12.9.1": "11.7.5.82", "13.0.2": "12.0.4.66", "13.10.0": "12.10.0.1"}


class Make:
    cases = tuple(
        Case(family, n, batch, dtype, triangle, pivot=None if family == "wishart" else n)
        for family, n, batch, dtype, triangle in itertools.product(
            TRUTHS, (3, 16, 63, 64, 65, 128), ((), (3,)), DTYPES, Triangle
        )
    )

    def right(self, case):
        result = Result(
            case, TRUTHS[case.family], Status.PASS, "in", "out", behaviour=Behaviour(info=()), error=0.05
        )
        return self.reported(result) if result.truth is Truth.FAILS else result

    def silent_nan(self, result):
        last = result.case.n - 1
        behaviour = Behaviour(None, (), 0, 1, 1, (0, last, last), "places")
        sketch = Sketch(0, (".  ", ".. ", "..N"))
        return replace(result, behaviour=behaviour, output_digest="nan", error=None, sketch=sketch)

    def reported(self, result, pivot=None):
        result = self.silent_nan(result)
        info = ((0, pivot or result.case.n),)
        return replace(result, behaviour=replace(result.behaviour, info=info, failed_members=1))

    def failed(self, result, *checks):
        findings = tuple(Finding(check, "info = 0", "info = 3") for check in checks or ["missed-failure"])
        return replace(self.silent_nan(result), status=Status.FAIL, findings=findings)

    def record(
        self, cuda="12.6.3", edit=None, where=lambda case: True, *, target="lib", gpu="H200", **fields
    ):
        """`edit` changes the result of each case that `where` picks, or drops it by returning None."""
        results = (edit(self.right(c)) if edit and where(c) else self.right(c) for c in self.cases)
        libraries = (Library("cusolver", CUSOLVER[cuda]),) if cuda else ()
        environment = Environment("3.12.1", "linux-x86_64", libraries, cuda, gpu if cuda else None)
        results = tuple(sorted(filter(None, results), key=lambda result: result.case.id))
        return replace(Record(target, "quick", "0.1.0", environment, results=results), **fields)

    def history(self):
        """Two bare routines on three releases. One always misses a NaN; the other is wrong in 12.9.1."""
        found = []
        for cuda in ("12.6.3", "12.9.1", "13.0.2"):
            found += [
                self.record(
                    cuda, self.missed_nan, lambda c: c.family == "nan-pivot", target="cusolver-batched"
                ),
                self.record(
                    cuda,
                    (lambda result: self.failed(result, "accuracy")) if cuda == "12.9.1" else None,
                    lambda case: case.family == "wishart" and case.upper,
                    target="cusolver-xpotrf",
                ),
            ]
        return found

    def missed_nan(self, result):
        return replace(self.failed(result), known=Known("It misses a NaN."))


@pytest.fixture(scope="session")
def make():
    return Make()
