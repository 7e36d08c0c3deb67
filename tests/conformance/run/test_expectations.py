from dataclasses import replace

import pytest

from chol import METHODS
from chol.errors import InputError
from chol_conformance import expectations
from chol_conformance.cases.case import Case, Truth
from chol_conformance.expectations import Expectation, shipped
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
    monkeypatch.setattr(shipped, "_shipped", lambda: (Expectation(("*",), "anything goes"),))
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


@pytest.mark.parametrize("target", ["*", "torch*"])
def test_regenerating_keeps_an_entry_for_the_targets_that_did_not_run(tmp_path, target):
    ids = [Case("wishart", 2).id]
    entry = Expectation(tuple(ids), "by hand", target=(target,), link="a link")
    ran = [record("torch", result(2))]
    expectations.write(expectations.regenerate([entry], ran, ids), tmp_path / "e.toml")
    (kept,) = expectations.read(tmp_path / "e.toml")
    assert (kept.reason, kept.link) == ("by hand", "a link")
    assert (kept.names_target("torch-cuda"), kept.names_target("torch")) == (True, False)
    assert list(expectations.review([kept], ran, ids)) == []
    assert expectations.regenerate([kept], ran, ids) == [kept]


def test_regenerating_keeps_an_entry_for_the_versions_that_did_not_run():
    ids = [Case("wishart", 2).id]
    entry = Expectation(tuple(ids), "why", target=("mine",), library="torch", versions="<3")
    (kept,) = expectations.regenerate([entry], [record("mine", result(2))], ids)
    assert not kept.applies("mine", ENVIRONMENT)
    assert kept.applies("mine", replace(ENVIRONMENT, libraries=(Library("torch", "2.9.0"),)))


@pytest.mark.parametrize("pattern", ["file-*", "*/lower/c"])
def test_regenerating_keeps_a_glob_for_the_matrix_files_that_did_not_run(pattern):
    given, absent = Case("file-a.csv", 2), Case("file-b.csv", 2)
    ran = [record("mine", replace(result(2), case=given))]
    (kept,) = expectations.regenerate([Expectation((pattern,), "why", target=("mine",))], ran, [given.id])
    assert (kept.names_case(absent.id), kept.names_case(given.id)) == (True, False)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_in_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    (tmp_path / "e.toml").write_text("[[expect]]\ncase = 'x'\nreason = 'é'", encoding=encoding)
    with pytest.raises(InputError, match=r"not UTF-8.*Save it again as UTF-8"):
        expectations.read(tmp_path / "e.toml")


def test_any_text_survives_writing_and_reading(tmp_path):
    entries = (Expectation(("a", "b"), 'a "quote", a \\, é, 🙂\nand a line', library="torch", versions="<3"),)
    expectations.write(entries, tmp_path / "e.toml")
    assert expectations.read(tmp_path / "e.toml") == entries


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("format = 2", "Upgrade chol"),
        ("[[expect", "not valid TOML"),
        pytest.param("a = " + "[" * 5000 + "]" * 5000, "too deeply", id="nested"),
        pytest.param("format = " + "9" * 5000, "not valid TOML", id="long-number"),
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
    assert sum(result.known is not None for result in project.records()[0].results) == 3
    with (project.path / "e.toml").open("a") as file:
        file.write("# a comment\n")
    project.run(*arguments, "--strict", "--update-expectations")
    assert "# a comment" in (project.path / "e.toml").read_text()

    with (project.path / "solver.py").open("a") as source:
        source.write("wrong_when_upper = right\n")
    assert "Unexpected pass" in project.run(*arguments, "--strict", expect=1)
    project.run(*arguments, "--update-expectations")
    assert expectations.read(project.path / "e.toml") == ()
