"""Small histories built to order, over real releases, targets and declared faults."""

import json
from dataclasses import dataclass

import pytest

from chol.cuda import pins
from chol_conformance.__main__ import main
from chol_conformance.advice import derivation
from chol_conformance.model.case import Case, Truth
from chol_conformance.records import Environment, Finding, Library, Record, Result, Status

# For each fault, a target, a case and the check that it fails. The last but one is declared nowhere.
SYMPTOMS = {
    "getrf-drops-nan": ("cusolver-getrf", "lu:nan-below@2/n3/single/float32/full/c", "missed-failure"),
    "potrf-misses-nan": ("cusolver-batched", "nan-pivot@1/n1/b3/float64/lower/c", "missed-failure"),
    "geqrf-batched-range": ("cublas-geqrf-batched", "qr:near-overflow/n3/b3/float32/full/c", "non-finite"),
    "xsyev-batched-fails-large-batch": (
        "cusolver-xsyev-batched", "eigh:many-general/n2/b65537/float32/lower/c", "exception",
    ),
    "syevd-unsorted": ("cusolver-syevd", "eigh:clustered/n200/b3/float32/upper/c", "order"),
    "cusolver-getrf-lu-accuracy": ("cusolver-getrf", "lu:general/n8/single/float64/full/c", "accuracy"),
    "never": ("cusolver-getrf", "lu:nan-below@2/n3/single/float64/full/c", "missed-failure"),
}  # fmt: skip


def _recorded(release, *faults, lacking=(), without=(), gpu="NVIDIA H100 80GB HBM3"):
    """A release's records, with these faults, `lacking` the routines of some and `without` others' cases."""
    libraries = tuple(Library(*each) for each in pins.releases()[release].items())
    environment = Environment("3.12", "linux-x86_64", libraries, release, gpu)
    results = {}
    for name, (target, case, check) in SYMPTOMS.items():
        if name in faults:
            outcome = {"status": Status.FAIL, "findings": (Finding(check, "this", "that"),)}
        elif name in lacking:
            outcome = {"status": Status.UNSUPPORTED, "detail": "this release of cusolver has no such routine"}
        else:
            outcome = {"status": Status.PASS}
        if name not in without:
            results.setdefault(target, []).append(Result(Case.parse(case), Truth.FACTORS, **outcome))
    return [
        Record(target, "quick", "0.1.0", environment, f"CUDA {release}", tuple(sorted(each, key=_id)))
        for target, each in results.items()
    ]


def _id(result):
    return result.case.id


@pytest.fixture(scope="session")
def recorded():
    return _recorded


@pytest.fixture
def history(monkeypatch):
    """Puts these releases' records in place of the shipped ones."""

    def use(*releases):
        monkeypatch.setattr(derivation, "history", lambda: tuple(r for each in releases for r in each))

    return use


@dataclass
class Reply:
    code: int
    out: str
    err: str

    @property
    def words(self):
        return " ".join((self.out + self.err).split())

    @property
    def answer(self):
        (only,) = json.loads(self.out)["answers"]
        return only

    @property
    def faults(self):
        return [fault["id"] for fault in self.answer["faults"]]


@pytest.fixture
def advise(capsys):
    def call(*arguments):
        return Reply(main(["advise", *map(str, arguments)]), *capsys.readouterr())

    return call
