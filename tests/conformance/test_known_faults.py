"""The shipped list of other libraries' faults is narrow, alive and documented."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from chol_conformance import cases, expectations, targets
from chol_conformance.cases.case import Case
from chol_conformance.records import Environment, Library, Status
from chol_conformance.run import try_case
from chol_conformance.worker import Worker

ENTRIES = expectations.read(targets.KNOWN_FAULTS)
PAGE = (Path(__file__).parents[2] / "docs" / "known-faults.md").read_text()
EXAMPLES = [Case.parse(text) for text in re.findall(r"[` ]([^` ]+/n[\dx]+/[^` ]+)[` ]", PAGE)]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: f"{entry.target[0]}:{entry.case[0]}")
def test_an_entry_names_other_libraries_real_cases_and_checks_and_is_documented(entry):
    named = [target for target in targets.catalog() if entry.names_target(target.name)]
    assert named
    assert all(target.library != "chol" for target in named)
    assert "*" not in entry.check
    assert any(entry.names_case(case.id) for case in (*cases.suite("full", "all"), *cases.suite("huge")))
    assert any(entry.names_case(case.id) for case in EXAMPLES)


@pytest.mark.parametrize(
    ("case", "last_with", "first_without"),
    [
        ("nan-pivot@1/n1/b3/float32/lower/c", "12.4.1.2", "12.4.2.4"),
        ("wishart/n0/b3/float32/lower/c", "12.3.5.3", "12.4.1.2"),
    ],
)
def test_a_fault_of_cusolver_is_known_up_to_the_release_that_fixed_it(case, last_with, first_without):
    def is_known(version):
        environment = Environment("3.12", "linux", (Library("cusolver", version),))
        return any(
            entry.names_case(case) and entry.applies("cusolver-batched", environment) for entry in ENTRIES
        )

    assert is_known(last_with)
    assert not is_known(first_without)


def test_the_suite_and_the_documented_reproducer_agree_about_numpy():
    source = re.search(r"## NumPy.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
    silent = subprocess.run([sys.executable, "-c", source], capture_output=True, check=False).returncode == 0
    with Worker(targets.resolve("numpy")) as worker:
        result = try_case(worker, Case("nan-pivot", 1, pivot=1)).result
    assert result.status is (Status.FAIL if silent else Status.PASS)
