"""Which copy of a user's library is judged, where one is installed and another lies in the source tree."""

import subprocess
import sys

import pytest

from chol_conformance.records import Library

SOUND = "import numpy as np\ndef factor(a, upper): return np.linalg.cholesky(a, upper=upper)\n"
BROKEN = SOUND.replace("upper=upper)", "upper=upper) * 2")


@pytest.fixture
def flat_layout(project, monkeypatch):
    files = {
        "mylib/__init__.py": SOUND,
        "mylib/unpackaged.py": SOUND,
        "sibling.py": "",
        "target.py": "import sibling\nfrom mylib import factor",
        "ci/mylib.py": "from mylib import factor",
        "site/mylib/__init__.py": BROKEN,
        "site/my_lib-1.2.dist-info/RECORD": "mylib/__init__.py,,\n",
    }
    for name, text in files.items():
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(project.path / "site"))
    return project


def test_the_installed_build_is_judged_and_the_record_names_it(flat_layout):
    names = ("target.py:factor", "mylib:factor", "ci/mylib.py:factor")
    flat_layout.run("run", *(f"--target={name}" for name in names), "-j1", *flat_layout.few, expect=1)
    by_target = {record.target: record for record in flat_layout.records()}
    for name in names:
        assert [result.cause for result in by_target[name].results] == ["accuracy"] * 6
        assert Library("mylib", "1.2", "my-lib", "mylib/__init__.py") in by_target[name].environment.libraries
    assert Library("sibling", path="./sibling.py") in by_target[names[0]].environment.libraries


def test_a_reproducer_beside_the_source_tree_calls_the_installed_build(flat_layout):
    case = "wishart/n2/single/float64/lower/c"
    flat_layout.run("replay", case, "--target", "target.py:factor", "-o", "fault.py", expect=1)
    done = subprocess.run(
        [sys.executable, "fault.py"], cwd=flat_layout.path, capture_output=True, check=False
    )
    assert b"AssertionError" in done.stderr


def test_a_module_that_the_install_lacks_is_not_taken_from_the_source_tree(flat_layout):
    output = flat_layout.run("run", "--target", "mylib.unpackaged:factor", *flat_layout.few, expect=3)
    assert "the installed mylib has no module mylib.unpackaged" in output


def test_the_report_says_when_the_source_tree_was_judged(flat_layout, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    output = flat_layout.run("run", "--target", "target.py:factor", *flat_layout.few)
    assert "imported ./mylib/__init__.py from a source tree" in output
