import io
import re
import shlex
from dataclasses import fields, replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from chol_conformance import reports
from chol_conformance.cases import suite
from chol_conformance.checks.examination import Check
from chol_conformance.comparison import compare
from chol_conformance.inputs.layouts import LAYOUTS
from chol_conformance.model.case import Case, Scenario, Triangle
from chol_conformance.model.contract import Contract
from chol_conformance.operations import DEFINITIONS
from chol_conformance.records import Finding, Known, Library, Record, Sketch, Status, Timing
from chol_conformance.reports import plots, words
from chol_conformance.reports.run import of_run, run_column
from chol_conformance.reports.summary import of_comparison
from chol_conformance.run import run_cases

MARKUP = '<blink id="x">&amp; [red]a[/red] | `b` **c** ![d](http://e) @f #1 $g$ \' ]]>'
AWKWARD = MARKUP + "\x1b[2J\n\0\u202e\ud800"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data.replace("\u2060", "")


def printed(show, subject, **console_options):
    console = Console(file=io.StringIO(), **{"width": 100, **console_options})
    show(subject, console)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def awkward(make):
    """Two records in which every free text is awkward."""

    def edit(result):
        return replace(
            make.failed(result),
            findings=(Finding(AWKWARD, AWKWARD, AWKWARD),),
            detail=AWKWARD,
            sketch=Sketch(0, (AWKWARD, "")),
            known=Known(AWKWARD, "javascript:alert(1)") if result.case.upper else None,
        )

    pair = []
    for record, seconds in (
        (make.record(), 1.0),
        (make.record("13.0.2", edit, lambda case: case.n == 3), 2.0),
    ):
        libraries = (Library(AWKWARD, AWKWARD),)
        environment = replace(
            record.environment, gpu=AWKWARD, libraries=libraries, variables={AWKWARD: AWKWARD}
        )
        results = tuple(
            replace(r, case=replace(r.case, family=AWKWARD + r.case.family)) for r in record.results
        )
        timing = Timing(AWKWARD, 1, 8, AWKWARD, Triangle.LOWER, tuple(seconds + i / 99 for i in range(9)))
        label = f"{AWKWARD}{seconds}"
        pair.append(Record(AWKWARD, AWKWARD, AWKWARD, environment, label, results, (timing,)))
    return pair


def test_text_stays_text_in_html_and_markdown(awkward, tmp_path):
    for path in (
        reports.write_run_report(awkward[1:], tmp_path),
        reports.write_comparison(compare(awkward), tmp_path),
    ):
        html = Page(path.read_text(encoding="utf-8"))
        source = path.with_suffix(".md").read_text(encoding="utf-8")
        markdown = Page(MarkdownIt().enable("table").render(source))
        for page in (html, markdown):
            assert MARKUP + r"\x1b[2J" in page.text
            assert not {"blink", "img"} & set(page.tags)
            assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
            assert not re.search("[\0\x1b\u202e]", page.text)
        assert html.tags.count("script") == 1
        assert "@f" not in re.sub(r"(?s)```.*?```", "", source)


def test_text_stays_text_in_the_terminal(awkward):
    for text in (
        printed(reports.print_run_summary, awkward[1:]),
        printed(reports.print_comparison, compare(awkward)),
    ):
        assert MARKUP + r"\x1b[2J\n\x00\u202e\ud800" in text
        assert "\x1b" not in text


def test_text_stays_text_in_junit(awkward, tmp_path):
    reports.write_junit(awkward, tmp_path / "junit.xml")
    assert MARKUP in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").get("message")


def test_junit_tells_failures_from_errors_known_faults_and_runs_that_never_started(make, tmp_path):
    edits = {
        3: make.failed,
        16: lambda result: replace(make.failed(result), known=Known("theirs")),
        63: lambda result: replace(result, status=Status.CRASH, detail="SIGSEGV"),
        64: lambda result: replace(result, status=Status.UNSUPPORTED),
    }
    ran = make.record(edit=lambda result: edits[result.case.n](result), where=lambda case: case.n in edits)
    reports.write_junit(
        [ran, Record("gpu", "quick", "0.1.0", None, unavailable="no GPU")], tmp_path / "j.xml"
    )
    root = ElementTree.parse(tmp_path / "j.xml").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == [
        "385",
        "64",
        "65",
        "128",
    ]
    assert root[1].find(".//error").get("message") == "no GPU"


def test_the_summary_of_many_failures_is_short_and_gives_a_command_that_names_one(make):
    text = printed(reports.print_run_summary, [make.record(edit=make.failed, where=lambda case: case.upper)])
    first, *lines, last = text.splitlines()
    assert len(lines) < 15
    assert first == last == "lib failed 192 of its 384 cases."
    _, _, case, _, target = shlex.split(re.search("chol-conformance replay.*", text)[0])
    assert (Case.parse(case).upper, target) == (True, "lib")


def test_known_faults_and_unfinished_runs_are_not_called_a_pass(make):
    known = make.record(
        edit=lambda r: replace(make.failed(r), known=Known("theirs")), where=lambda c: c.upper
    )
    assert re.search(
        "(?s)Known faults.*theirs.*192 failed with known", printed(reports.print_run_summary, [known])
    )
    assert "The run is incomplete" in printed(reports.print_run_summary, [make.record(complete=False)])
    assert "no verdict" in printed(reports.print_run_summary, [make.record(results=())])


def test_markdown_fits_in_a_comment_however_many_causes_there_are(make, tmp_path):
    reports.write_run_report([make.record(edit=lambda result: make.failed(result, result.case.id))], tmp_path)
    text = (tmp_path / "report.md").read_text()
    assert len(text) < 65_536
    assert re.search(r"The HTML report has \d+ more", text)


def test_the_headline_counts_only_the_cases_of_the_targets_that_it_blames(make):
    def verdict(*failing):
        bad = [make.record(edit=make.failed, where=lambda case: case.upper, target=name) for name in failing]
        return of_run([*bad, make.record(target="sound")]).verdict.text

    assert verdict("a") == "a failed 192 of its 384 cases. No new failure on sound."
    assert verdict("a", "b").startswith("a failed 192 of its 384 cases and b failed 192 of its 384 cases.")
    assert verdict(*"abcd").startswith("4 targets failed 768 of their 1,536 cases.")


def test_findings_are_ranked_by_harm_and_not_by_count(make):
    edits = {
        3: make.failed,
        16: lambda result: replace(result, status=Status.CRASH),
        63: lambda result: replace(result, status=Status.CRASH),
    }
    record = make.record(edit=lambda r: edits.get(r.case.n, lambda r: make.failed(r, "diagonal"))(r))
    assert [(row.harm.label, row.size) for row in of_run([record]).rows] == [
        ("silent wrong answer", "64 cases"),
        ("crash or false failure", "128 cases"),
        ("blemish", "192 cases"),
    ]


def test_every_format_says_what_to_change_and_what_its_words_mean(make, tmp_path):
    record = make.record(edit=lambda r: make.failed(r, "unread-half"), where=lambda c: c.family == "wishart")
    page = reports.write_run_report([record], tmp_path)
    for text in (
        page.read_text(),
        page.with_suffix(".md").read_text(),
        printed(reports.print_run_summary, [record]),
    ):
        assert re.search(r"What to change:\S* Read only the named triangle", text)
        assert "Only one triangle of the input should be read" in text
        assert "a random positive definite matrix (wishart/" in text


def test_every_name_that_a_report_can_show_has_a_meaning():
    table = words.table()
    assert set(table["faults"]) == {*Check, *(status for status in Status if status.is_fault)} - {"fail"}
    assert set(table["families"]) == {name for each in DEFINITIONS.values() for name in each.families}
    assert (set(table["layouts"]), set(table["scenarios"])) == (set(LAYOUTS), set(Scenario))
    options = set(re.findall(r"(\w+)=", " ".join(remedy for _, remedy in table["faults"].values())))
    assert options <= {field.name for field in fields(Contract)}


def test_no_two_findings_have_one_title_and_a_fix_does_not_read_as_a_range(make):
    def known(result):
        return replace(make.failed(result), known=Known(f"Misses a {result.case.family}."))

    def bad(*sizes):
        return lambda case: case.family.endswith("pivot") and case.n in sizes

    given = [make.record("12.6.3", known, bad(3, 16)), make.record("13.0.2", known, bad(3), label="a")]
    rows = of_comparison(compare([*given, make.record("13.10.0")])).rows
    assert len({row.title for row in rows}) == len(rows) == 4
    assert "fixed by CUDA 13.10.0; last seen in a" in {row.when for row in rows}


def test_a_fix_in_two_targets_that_last_ran_on_different_releases_has_two_links(make):
    before = [make.record("12.6.3", make.failed, target="a"), make.record("12.9.1", make.failed, target="b")]
    after = [make.record("13.0.2", target=name) for name in "ab"]
    labelled = [replace(record, label=f"CUDA {record.environment.cuda}") for record in before + after]
    rows = of_comparison(compare(labelled)).rows
    assert len({row.anchor for row in rows}) == len({row.title for row in rows}) == len(rows) == 2


def test_a_link_to_a_finding_keeps_its_meaning_whatever_else_is_found(make):
    def links(*checks):
        edits = dict(zip((3, 16, 63), checks, strict=False))
        record = make.record(edit=lambda r: make.failed(r, edits[r.case.n]), where=lambda c: c.n in edits)
        return {row.title: row.anchor for row in of_run([record]).rows}

    alone, among_others = links("diagonal"), links("accuracy", "dia-gonal", "diagonal")
    assert alone.items() < among_others.items()
    assert len(set(among_others.values())) == 3


def test_an_error_beyond_the_plot_is_marked_and_its_size_is_given(make, tmp_path):
    record = make.record(
        edit=lambda r: replace(r, error=3e15), where=lambda c: (c.n, c.dtype) == (64, "float32")
    )
    (plot,) = plots.error_plots([run_column([record])])
    assert [(line.name, len(line.beyond)) for line in plot.lines[:2]] == [
        ("float32 (up to 3e+15)", 1),
        ("float64", 0),
    ]
    assert "3e+15 of its bound, near n = 64" in plot.spoken
    assert "off the scale" in reports.write_run_report([record], tmp_path).read_text()


def test_a_speed_plot_has_a_legend_for_every_line(make, tmp_path):
    def timed(record, slowdown):
        samples = {8: 1.0, 16: slowdown}
        timings = (
            Timing("factor", 1, n, "float32", Triangle.LOWER, tuple(s + i / 99 for i in range(9)))
            for n, s in samples.items()
        )
        return replace(record, timings=tuple(timings))

    compared = compare([timed(make.record(), 1), timed(make.record("13.0.2"), 500)])
    legend = reports.write_comparison(compared, tmp_path).read_text().partition('id="speed"')[2]
    for entry in ("</i>factor, batch 1, n = 16", "</i>calls whose speed does not change", "off the scale"):
        assert entry in legend


@pytest.mark.parametrize(
    "longest", ["cusolver-xpotrf-fixedpoint", "some/deep/folder/" * 3 + "solver.py:mine"]
)
def test_the_table_of_many_targets_splits_no_name_or_count_in_80_columns(make, longest):
    statuses = dict(zip((3, 16, 63), (Status.CRASH, Status.TIMEOUT, Status.ERROR), strict=True))
    mixed = make.record(edit=lambda r: replace(r, status=statuses.get(r.case.n, Status.PASS)), target=longest)
    others = [make.record(target=f"cusolver-{n}", gpu=f"NVIDIA H100 80GB HBM{n % 2}") for n in range(20)]
    text = printed(
        reports.print_run_summary, [mixed, *others], width=80, force_terminal=True, color_system=None
    )
    lines = text.partition("Failures")[0].splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(bool(re.match(r"cusolver-\d+:? +384\b", line)) for line in lines) == 20
    assert any(re.match(f"{longest}:? +192", line) for line in lines)
    assert "HBM1, CUDA 12.6.3" in " ".join(text.split())


def test_a_function_with_three_faults_is_told_those_three_and_what_to_change(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def mine(a, upper):\n"
        "    factor = np.linalg.cholesky((a + a.conj().mT) / 2)\n"
        "    return factor.mT if upper else factor\n"
    )
    record = run_cases(f"{tmp_path / 'mine.py'}:mine", [case for case in suite("quick") if case.n == 3])
    report = of_run([record])
    # OpenBLAS lets a NaN pivot through, and other LAPACKs do not.
    causes = [
        "conjugate",
        "other half",
        *["NaN pivot"] * any(r.cause == "missed-failure" for r in record.faults),
    ]
    assert len(report.rows) == len(causes)
    for cause in causes:
        (row,) = (row for row in report.rows if cause in row.title)
        assert row.remedy
        assert row.title in report.headlines[0].text
    assert "<code>L.conj().mT</code>" in reports.write_run_report([record], tmp_path).read_text()
