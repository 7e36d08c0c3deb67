import io
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from chol_conformance import reports
from chol_conformance.cases.case import Case, Triangle
from chol_conformance.comparison import compare
from chol_conformance.records import Finding, Known, Library, Record, Sketch, Status, Timing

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


def printed(show, subject):
    console = Console(file=io.StringIO(), width=100)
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


@pytest.fixture(scope="module")
def changed(make):
    return compare(
        [
            make.record(),
            make.record(target="other"),
            make.record("13.0.2", make.failed, lambda case: case.family == "nan-pivot" and case.upper),
            make.record("13.0.2", make.reported, lambda case: case.family == "semi-definite", target="other"),
        ]
    )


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
    assert len(text.splitlines()) < 15
    assert text.splitlines()[-1] == "192 of 384 cases failed, on lib."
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


PROBE = """
const page = document.querySelector("iframe").contentDocument, form = page.getElementById("filters");
const shown = () => [...page.querySelectorAll(".finding")].filter((f) => f.offsetHeight).map((f) => f.id);
const set = (name, value) => {
  form.elements[name].value = value;
  form.dispatchEvent(new Event("input"));
  return shown();
};
const seen = {first: page.body.innerText.split("\\n")[0], all: shown()};
seen.open = page.querySelector("[open]").id;
seen.picture = page.querySelector("[open] .sketch.large .nan").getBoundingClientRect().width;
seen.overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
seen.target = set("target", "other");
set("target", "");
seen.words = set("words", "NAN-pivot upper");
seen.none = [set("words", "no such words"), page.getElementById("nothing").offsetHeight > 0];
set("words", "");
form.querySelector("[value=BEHAVIOUR]").click();
seen.kind = shown();
document.body.textContent = JSON.stringify(seen);
"""


def test_the_page_works_in_a_narrow_browser_window(changed, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    reports.write_comparison(changed, tmp_path)
    driver = tmp_path / "driver.html"
    frame = "<iframe width=400 src=comparison.html#regression-1></iframe>"
    driver.write_text(f"<script>onload = () => {{{PROBE}}}</script>{frame}")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", driver.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    seen = json.loads(re.search("<body>(.*)</body>", dom)[1])
    assert seen.pop("picture") > 0
    assert seen.pop("first").startswith("From CUDA 12.6.3 to CUDA 13.0.2: 48 of 768 cases newly fail")
    assert seen == {
        "all": ["regression-1", "behaviour-1"],
        "open": "regression-1",
        "overflow": 0,
        "target": ["behaviour-1"],
        "words": ["regression-1"],
        "none": [[], True],
        "kind": ["behaviour-1"],
    }
