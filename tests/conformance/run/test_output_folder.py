"""No command costs a file that it did not write, and no failure costs finished cases."""

import os
import re
import resource
import shutil
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from chol_conformance import records
from chol_conformance.__main__ import main

STORED = Path(__file__).parents[2] / "compatibility/stored"
CASE = "wishart/n2/single/float64/upper/c"
ONE = ["-k", f"{CASE} and not /c/"]
RUN = ["run", "--target", "numpy", *ONE]
MATRIX = ["matrix", "--python", sys.executable, "--target", "numpy", *ONE]
BENCH = ["bench", "--target", "numpy", "--shape", "2x2"]
COMPARE = ["compare", str(STORED / "run")]
MERGE = ["merge", str(STORED / "run")]
OUT = Path("out")


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.path)


def command(*words):
    return main([*words, "-o", str(OUT)])


def contents():
    return {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "name"),
    [
        *((RUN, name) for name in ("report.md", "report.html", "junit.xml", "numpy.json")),
        (MATRIX, "report.md"),
        (["bisect", "cuda", "12.6.0", "12.6.3", *ONE], "comparison.md"),
        (COMPARE, "comparison.html"),
        (MERGE, "numpy.json"),
        ([*MERGE, "--compress"], "numpy.json.xz"),
        *((BENCH, name) for name in ("bench.txt", "bench.png", "numpy_timings.json")),
    ],
)
def test_a_users_file_with_the_name_of_an_output_stops_the_command_and_is_kept(capsys, words, name):
    OUT.mkdir()
    (OUT / name).write_text("mine")
    assert command(*words) == 2
    assert f"{OUT / name} would be overwritten" in capsys.readouterr().err
    assert contents() == {OUT / name: b"mine"}


def test_a_run_keeps_a_users_files_whose_names_an_earlier_release_reserved_or_removed():
    shutil.copytree(STORED / "run", OUT)
    theirs = {OUT / name: b"mine" for name in ("comparison.md", "numpy.json.xz")}
    for path, data in theirs.items():
        path.write_bytes(data)
    assert command(*RUN) == 0
    assert theirs.items() <= contents().items()


def test_a_record_that_was_copied_in_is_not_the_runs_to_replace():
    OUT.mkdir()
    shutil.copy(STORED / "compressed/numpy.json.xz", OUT)
    before = contents()
    assert command(*RUN) == 2
    assert contents() == before


def test_compare_replaces_its_own_reports_until_one_is_edited():
    assert [command(*COMPARE) for _ in range(2)] == [1, 1]
    report = OUT / "comparison.md"
    report.write_text(report.read_text().replace("## ", "## My notes. "))
    assert command(*COMPARE) == 2


def test_an_output_that_its_user_has_edited_is_theirs():
    assert command(*RUN) == 0
    report = OUT / "report.md"
    report.write_text(edited := report.read_text().replace("## ", "## My notes. "))
    assert command(*RUN) == 2
    two_rows = ["--cusolver", "absent", "--cusolver", "missing"]
    assert command("matrix", *two_rows, "--target", "numpy", *ONE) == 3
    assert command(*RUN) == 2
    assert report.read_text() == edited


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["run", "--target", "numpy", "--target", "solver.py:rihgt"], 2),
        (["run", "--target", "solvr:right"], 3),
        (["matrix", "--python", sys.executable, "--target", "solver:rihgt"], 3),
        (["bisect", "cuda", "12.6.0", "12.6.3", "--target", "cusolver-potrf"], 3),
    ],
)
def test_a_command_that_cannot_begin_leaves_the_folder_as_it_was(words, code):
    shutil.copytree(STORED / "run", OUT)
    before = contents()
    assert command(*words, *ONE) == code
    assert contents() == before


def test_earlier_results_are_set_aside_until_whole_ones_replace_them(capsys):
    shutil.copytree(STORED / "run", OUT)
    Path("broken.py").write_text("import a_library_that_did_not_build")
    for _ in range(2):
        assert command("run", "--target", "broken.py:f", *ONE) == 3
        (place,) = re.findall(r"earlier ones are in (\S+)", capsys.readouterr().err)
    assert records.read_all([Path(place)]) == records.read_all([STORED / "run"])
    assert [record.target for record in records.read_all([OUT])] == ["broken.py:f"]
    assert command(*RUN) == 0
    assert not Path(place).exists()


def test_a_merge_that_lacks_a_shard_does_not_replace_a_whole_one():
    assert command("merge", str(STORED / "shards")) == 0
    before = contents()
    assert command("merge", str(next((STORED / "shards").glob("*1of2.json")))) == 3
    assert contents() == before


def test_replay_replaces_only_its_own_unedited_script():
    replay = ["replay", CASE, "--target", "solver.py:wrong_when_upper", "-o"]
    source = Path("solver.py").read_text()
    assert main([*replay, "solver.py"]) == 2
    assert Path("solver.py").read_text() == source
    assert [main([*replay, "fault.py"]) for _ in range(2)] == [1, 1]
    with Path("fault.py").open("a") as script:
        script.write("print('my own line')\n")
    assert main([*replay, "fault.py"]) == 2


@contextmanager
def hanging_run(project, *options):
    process = project.start("run", "--target", "solver.py:hangs_later", "-o", OUT, *options)
    try:
        while not Path("pid").exists():
            assert process.poll() is None
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.communicate()


def test_a_run_in_progress_holds_its_folder_and_its_record_can_be_read_and_searched(project, capsys):
    with hanging_run(project, *project.few):
        while len(records.read_all([OUT])[0].results) < 2:
            time.sleep(0.05)
        before = contents()
        for words in (RUN, [*RUN, "--shard", "1/1"], MATRIX, BENCH, MERGE):
            assert command(*words) == 2
            assert "another chol-conformance command is writing to out" in capsys.readouterr().err
        assert contents() == before
        assert next(OUT.glob("*.json")).read_text().count('"status":"pass"') == 2
    assert command(*RUN) == 0
    assert [record.target for record in records.read_all([OUT])] == ["numpy"]


def test_other_shards_of_one_run_may_share_its_folder_while_it_runs(project):
    patterns = ["-k", f"{CASE} and not /c/", "-k", "wishart/n[34]/single/float64/*/c and not /c/"]
    with hanging_run(project, *patterns, "--shard", "1/2"):
        same = ["run", "--target", "solver.py:hangs_later", *patterns, "--shard"]
        assert command(*same, "1/2") == 2
        assert command(*same, "2/2") == 0


def test_a_failed_write_names_the_file_and_leaves_the_finished_cases_readable(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10240, 10240))

    words = ["run", "--target", "numpy", "-k", "/n[23]/", "-o", OUT]
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    assert "cannot write out/numpy.json" in project.run(*words, expect=3, preexec_fn=limit, env=variables)
    (record,) = records.read_all([OUT])
    assert not record.complete
    assert len(record.results) == (OUT / "numpy.json").read_text().count('{"case"') > 20


def test_a_record_cut_anywhere_in_an_append_gives_its_finished_cases():
    whole = replace(records.read(STORED / "run/numpy.json"), complete=False)
    before = records.write(replace(whole, results=whole.results[:-1]), OUT).read_bytes()
    path = records.write(whole, OUT)
    after = path.read_bytes()
    for cut in range(len(before) - 4, len(after)):
        for seen in (after[:cut] + before[cut:], before + after[len(before) : cut]):
            path.write_bytes(seen)
            assert records.read(path).results in (whole.results[:-1], whole.results)
