from dataclasses import replace

import pytest

from chol import METHODS
from chol.errors import InputError
from chol_conformance import expectations
from chol_conformance.cases.case import Case, Truth
from chol_conformance.expectations import Expectation
from chol_conformance.records import Environment, Finding, Library, Record, Result, Status

ENVIRONMENT = Environment("3.12", "linux", (Library("torch", "2.11.0a0+git1"),), cuda="13.0.2")


def result(n, *checks):
    findings = tuple(Finding(check, "this", "that") for check in checks)
    return Result(
        Case("wishart", n), Truth.FACTORS, Status.FAIL if checks else Status.PASS, findings=findings
    )


def record(target, *results):
    return Record(target, "quick", "0", ENVIRONMENT, results=results)


def test_a_fault_is_known_only_if_every_failed_check_is_expected():
    entry = Expectation(("wishart/*",), "old news", check=("accuracy",))
    assert expectations.mark(result(2, "accuracy"), [entry]).known.reason == "old news"
    assert expectations.mark(result(2, "accuracy", "shape"), [entry]).known is None
    assert expectations.mark(replace(result(2), status=Status.CRASH), [entry]).known is None


@pytest.mark.parametrize(
    ("library", "versions", "applies"),
    [("torch", ">=2.10", True), ("torch", "<2.10", False), ("cuda", "==13.*", True), ("jax", ">0", False)],
)
def test_a_version_range_is_held_against_what_was_loaded(library, versions, applies):
    entry = Expectation(("*",), "why", library=library, versions=versions)
    assert entry.applies("torch", ENVIRONMENT) is applies


def test_no_shipped_fault_is_granted_to_chol_or_a_users_function(monkeypatch):
    monkeypatch.setattr(expectations, "_shipped", lambda: (Expectation(("*",), "anything goes"),))
    assert expectations.known_faults("numpy")
    for name in ("chol", "chol-cuda", *(f"chol-{method}" for method in METHODS["cpu"]), "numpy.py:f"):
        assert not expectations.known_faults(name)


def test_review_names_stale_entries_and_unexpected_passes_but_not_cases_that_did_not_run():
    entries = [Expectation((pattern,), "why") for pattern in ("*/n2/*", "*/n3/*", "*/n4/*", "typo")]
    entries += [Expectation(("*",), "why", target=(name,)) for name in ("troch", "torch", "other.py:f")]
    every_id = [Case("wishart", n).id for n in (2, 3, 4)]
    lines = expectations.review(entries, [record("mine", result(2, "accuracy"), result(3))], every_id)
    passed, stale, misspelt = lines
    assert misspelt == "Stale expectation: entry 5 (why) matches no target."
    assert passed.startswith("Unexpected pass: mine passed 1 of the 1 cases of entry 2")
    assert stale.startswith("Stale expectation: entry 4")


def test_regenerating_keeps_reasons_and_what_did_not_run():
    entry = Expectation(("wishart/*",), "by hand", target=("mine", "absent"), link="a link")
    ids = [Case("wishart", n).id for n in (2, 3, 4)]
    ran = record("mine", expectations.mark(result(2, "accuracy"), [entry]), result(3))
    assert expectations.regenerate([entry], [ran], ids) == [
        replace(entry, target=("mine",), case=(ids[0], ids[2])),
        replace(entry, target=("absent",)),
    ]


def test_entries_for_a_matrix_file_outlive_a_run_without_it():
    ids = [Case("wishart", 2).id]
    alone, mixed = (Expectation(("file-k.csv/*", *more), "why", target=("mine",)) for more in ([], ids))
    ran = [record("mine", result(2))]
    assert list(expectations.review([alone], ran, ids)) == []
    assert expectations.regenerate([alone, mixed], ran, ids) == [alone, alone]


def test_any_text_survives_writing_and_reading(tmp_path):
    entries = (Expectation(("a", "b"), 'a "quote", a \\, é, 🙂\nand a line', library="torch", versions="<3"),)
    expectations.write(entries, tmp_path / "e.toml")
    assert expectations.read(tmp_path / "e.toml") == entries


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("format = 2", "Upgrade chol"),
        ("[[expect", "not valid TOML"),
        ("[expect]\ncase = 'x'", r"\[\[expect\]\]"),
        ("[[expect]]\ncase = 'x'", "entry 1: `reason` is missing"),
        ("[[expect]]\ncases = 'x'", "unknown key 'cases'"),
        ("[[expect]]\ncase = 'x'\nreason = 'r'\ncheck = 'acuracy'", "no check 'acuracy'.* accuracy,"),
        ("[[expect]]\ncase = []", "not empty"),
        ("[[expect]]\ncase = 'x'\nreason = 'r'\nversions = '<2'", "library ="),
        ("[[expect]]\ncase = 'x'\nreason = 'r'\nlibrary = 'a'\nversions = '2'", "write `versions` like"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_fix(tmp_path, text, complaint):
    (tmp_path / "e.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        expectations.read(tmp_path / "e.toml")


def test_a_file_written_from_a_run_makes_it_pass_until_the_fault_is_fixed(project):
    arguments = ["run", "--target", "solver.py:wrong_when_upper", *project.few, "--expectations", "e.toml"]
    project.run(*arguments, "--update-expectations")
    project.run(*arguments, "--strict")
    assert sum(result.known is not None for result in project.records()[0].results) == 3

    with (project.path / "solver.py").open("a") as source:
        source.write("wrong_when_upper = right\n")
    assert "Unexpected pass" in project.run(*arguments, "--strict", expect=1)
    project.run(*arguments, "--update-expectations")
    assert expectations.read(project.path / "e.toml") == ()
