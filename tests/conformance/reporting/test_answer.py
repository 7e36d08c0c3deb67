"""The first screen of a comparison of releases: what to pin, the timeline, and the bug reports."""

import io
import re
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from chol_conformance import advice, records, reports
from chol_conformance.advice import Presence
from chol_conformance.comparison import compare
from chol_conformance.model.case import Operation
from chol_conformance.records import Result, Status, history, reproducers
from chol_conformance.reports.run import of_run
from chol_conformance.reports.summary import of_comparison


def faults_of(answer):
    return [row for rows in answer.timeline.values() for row in rows]


def test_every_format_opens_on_the_releases_that_advice_chooses(make, tmp_path):
    compared = compare(make.history())
    assert [each.release for each in advice.derive(make.history()).safest().values()] == ["12.6.3", "13.0.2"]
    console = Console(file=io.StringIO())
    reports.print_comparison(compared, console)
    page = reports.write_comparison(compared, tmp_path)
    html = page.read_text().partition("<body>")[2]
    for text in (re.sub("<.*?>", "", html), page.with_suffix(".md").read_text(), console.file.getvalue()):
        assert text.lstrip("# \n").startswith("Pin CUDA 12.6.3: the safest recorded release of CUDA 12.")
        assert "Still wrong in it: 1 silent wrong answer." in text
        assert "Of CUDA 13, only 13.0.2 is fully recorded" in text
        assert "Not fully recorded, so not known to be safe: 12.0.0 to 12.6.2" in text
        assert "New failures" in text
        assert re.findall(r"cuda-toolkit\[.*?\]==([\d.]+)", text) == ["12.6.3"]


def test_the_headline_names_a_release_of_each_major_that_offers_a_choice(make):
    later = [replace(r, environment=replace(r.environment, cuda="13.0.0")) for r in make.history()[2:4]]
    assert of_comparison(compare(make.history() + later)).answer.headline == (
        "Pin CUDA 12.6.3 or CUDA 13.0.2: the safest recorded release of each major version. "
        "Each still has faults."
    )


def test_a_release_with_no_record_of_a_routine_is_never_shown_as_free_of_its_faults(make):
    given = [r for r in make.history() if (r.target, r.environment.cuda) != ("cusolver-xpotrf", "13.0.2")]
    answer = of_comparison(compare(given)).answer
    axis = [name for names in answer.releases.values() for name in names]
    shown = {
        row.targets: {
            name: p for name, p in zip(axis, row.presence, strict=True) if p is not Presence.UNTESTED
        }
        for row in faults_of(answer)
    }
    assert shown["cusolver-xpotrf",] == {"12.6.3": Presence.NOT_SEEN, "12.9.1": Presence.SEEN}
    assert len(axis) > 30
    assert [each.release for each in answer.safest] == ["12.6.3"]
    assert not answer.releases[13]["13.0.2"]


def test_a_release_that_is_safest_for_want_of_a_routine_says_so(make):
    def lacking(result):
        return Result(
            result.case, result.truth, Status.UNSUPPORTED, detail="this release of cusolver has none"
        )

    given = [make.record("12.6.3", lacking, target="cusolver-batched"), *make.history()[1:]]
    assert of_comparison(compare(given)).answer.safest[0].notes[0] == "It lacks potrfBatched."


def test_a_new_failure_is_not_hidden_beneath_the_answer(make):
    assert of_comparison(compare(make.history())).alarm.endswith("1 finding, on cusolver-xpotrf.")


def test_no_release_is_recommended_where_there_was_no_choice(make):
    assert (
        of_comparison(compare([r for r in make.history() if r.environment.cuda != "12.6.3"])).answer is None
    )


def test_with_no_bare_routine_the_faults_of_the_users_function_decide(make):
    given = [make.record(target="a.py:f"), make.record("12.9.1", make.failed, target="a.py:f")]
    answer = of_comparison(compare(given)).answer
    assert answer.headline == "Pin CUDA 12.6.3: the safest recorded release of CUDA 12."
    assert "tests of a.py:f in 2 releases" in answer.basis


@pytest.mark.parametrize("padding", ["", "#" * 70_000])
def test_a_bug_report_holds_the_script_and_the_release_on_which_it_failed(make, tmp_path, padding):
    for record in make.history():
        records.write(replace(record, label=f"CUDA {record.environment.cuda}"), tmp_path)
    source = f'{padding}\nassert "```" == "<b>"\n'
    case = "wishart/n3/single/float32/upper/c"
    script = reproducers.Reproducer("cusolver-xpotrf", case, "accuracy", source, ("CUDA 12.9.1",))
    reproducers.write(tmp_path, [script])
    answer = of_comparison(compare(records.read_all([tmp_path]))).answer
    (report,) = (row.bug_report for row in faults_of(answer) if row.targets == ("cusolver-xpotrf",))
    text = report.head + report.script + report.tail
    assert "failed, on CUDA 12.9.1." in text
    assert "Environment: CUDA 12.9.1, cuSOLVER 11.7.5.82, H200" in text
    assert "pip install nvidia-cusolver-cu12==11.7.5.82 " in text
    blocks = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert (blocks, "advise --script" in text) == (([], True) if padding else ([source], False))


def test_a_run_offers_a_bug_report_for_a_librarys_fault_and_none_for_the_users_own(make):
    theirs = make.history()[0]
    rows = [of_run([record]).rows[0] for record in (theirs, replace(theirs, target="a.py:f"))]
    assert "On CUDA 12.6.3, this writes one" in rows[0].bug_report.head
    assert rows[1].bug_report is None


def test_two_faults_that_fail_one_check_are_two_findings_in_a_history(make, tmp_path):
    def dropped(result):
        case = replace(result.case, operation=Operation("lu"), family="nan-below", triangle=None)
        return replace(make.failed(result), case=case)

    def only(case):
        return case.family == "nan-pivot" and case.upper and case.n == 3

    for cuda in ("12.6.3", "12.9.1"):
        lu = make.record(cuda, dropped, only, target="cusolver-getrf")
        lu = replace(lu, results=tuple(result for result in lu.results if result.findings))
        history.add(tmp_path, [lu, make.record(cuda, make.failed, only, target="cusolver-batched")])
    rows = of_comparison(compare(records.read_all([tmp_path]))).rows
    assert {row.fault: row.targets for row in rows} == {
        "getrf-drops-nan": ("cusolver-getrf",),
        "potrf-misses-nan": ("cusolver-batched",),
    }
