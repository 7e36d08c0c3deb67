"""The HTML reports in Chromium. It starts once: probe.js does the steps, and each test reads a part."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from chol_conformance import reports
from chol_conformance.comparison import compare

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --allow-file-access-from-files --virtual-time-budget=60000 --dump-dom"
)
FRAMES = """
<iframe width=390 height=844 src=comparison.html></iframe>
<iframe width=1024 height=500 src=comparison.html></iframe>
<iframe width=390 height=844 src=report.html#target=two.py:f></iframe>
"""


@pytest.fixture(scope="module")
def seen(make, tmp_path_factory):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    reports.write_comparison(compare(make.history()), folder)

    def fails(result):
        return make.failed(result, "neighbours" if result.case.upper else "diagonal")

    one = make.record(edit=fails, where=lambda case: case.n == 3, target="one.py:f")
    two = make.record(edit=fails, where=lambda case: case.n == 16 and case.upper, target="two.py:f")
    reports.write_run_report([one, two], folder)
    driver = folder / "driver.html"
    driver.write_text(f"<script>{Path(__file__).with_name('probe.js').read_text()}</script>{FRAMES}")
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={folder / 'profile'}", driver.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom)[1]))


def test_a_phones_first_screen_names_the_release_to_pin_and_what_is_wrong_in_it(seen):
    headline, release, standing, *_ = seen["firstScreen"]
    assert headline.startswith("Pin CUDA 12.6.3")
    assert release.startswith("CUDA 12: pin 12.6.3")
    assert standing == "Still wrong in it: 1 silent wrong answer."


def test_nothing_that_is_needed_lies_off_screen_and_the_release_names_stay_in_view(seen):
    assert (seen["offScreen"], seen["overflow"], seen["stuck"]) == ([0, 0, 0], [False] * 3, [0, 0])


def test_each_result_is_read_out_with_its_releases(seen):
    assert seen["cells"] == ["CUDA 12.6.3 pass: 48", "CUDA 12.9.1 fail: 48", "CUDA 13.0.2 pass: 48"]
    assert seen["spoken"].startswith("Has the fault: 12.9.1. Free of it: 12.6.3, 13.0.2. Not tested")


def test_a_filter_in_the_link_changes_the_counts_plots_and_commands(seen):
    linked = seen["linked"]
    assert (linked["sizes"], linked["count"], linked["plots"]) == (["32 cases"], ["1"], ["two.py:f: factor"])
    assert linked["tally"] == [["two.py:f", "352", "32"]]
    assert re.search("/n16/.* --target two.py:f$", linked["commands"][0])
    assert seen["faultsOfTarget"] == 1


def test_so_does_a_dtype(seen):
    both = seen["both"]
    assert (both["sizes"], both["lines"]) == (["8 cases"], ["complex64"])
    assert both["tally"] == [["two.py:f", "88", "8"]]
    assert re.search("/complex64/.* --target two.py:f$", both["commands"][0])
    assert both["hash"] == "#target=two.py%3Af&dtype=complex64"
    assert seen["strangers"] == 0
    assert seen["cellsOfDtype"][1] == "CUDA 12.9.1 fail: 12"
    assert set(seen["linesOfDtype"]) == {'["float32"]'}


def test_back_undoes_a_filter(seen):
    assert seen["back"] == seen["linked"] | {"dtype": ""}


def test_words_match_only_what_a_closed_finding_shows(seen):
    assert seen["words"] == [1, 0, 0]


def test_a_link_shows_its_finding_despite_a_filter_or_says_that_it_is_gone(seen):
    assert seen["hiddenLink"] == [True, True, True]
    assert seen["deadLink"] == ["The link names gone, which this report does not have."]
