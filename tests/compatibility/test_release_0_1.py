"""What users wrote for release 0.1.0, and stored with it, keeps working.

That release wrote `stored/`, from `stored/solver.py`. Never edit or regenerate it, nor `interface.toml` or
`program.py`: a change that needs them to differ breaks a user.
"""

import importlib
import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from chol import _tuning
from chol_conformance import records
from chol_conformance.__main__ import main

HERE = Path(__file__).parent
INTERFACE = tomllib.loads((HERE / "interface.toml").read_text())
TARGET = "solver.py:wrong_when_upper"
CASES = ["-k", "wishart/n[23]/single/float64/*/c and not /c/"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "stored", tmp_path / "stored"))


@pytest.mark.usefixtures("stored")
class TestStoredFiles:
    def test_a_record_opens_whole(self):
        (path,) = Path("run").glob("solver*.json")
        record, written = records.read(path), json.loads(path.read_text())
        assert (record.target, record.suite, record.complete) == (TARGET, "quick", True)
        assert [vars_of(each) for each in record.environment.libraries] == written["environment"]["libraries"]
        for result, line in zip(record.results, written["results"], strict=True):
            assert (result.case.id, result.truth, result.status, result.error, result.output_digest) == tuple(
                line[key] for key in ("case", "truth", "status", "error", "output_digest")
            )
            assert [vars_of(finding) for finding in result.findings] == line.get("findings", [])

    def test_compressed_records_and_timings_open(self):
        assert records.read_all([Path("compressed")]) == [records.read(Path("run/numpy.json"))]
        (timing,) = records.read_all([Path("bench")])[0].timings
        (written,) = json.loads(Path("bench/numpy_timings.json").read_text())["timings"]
        assert (timing.batch, timing.n, list(timing.seconds)) == (2, 2, written["seconds"])

    def test_shards_merge_into_the_record_of_the_whole_run(self):
        assert main(["merge", "shards", "-o", "merged"]) == 0
        assert records.read_all([Path("merged")]) == records.read_all(Path("run").glob("solver*.json"))

    def test_expectations_excuse_the_same_faults_and_old_records_compare_with_new(self):
        assert main(["run", "--target", TARGET, *CASES, "--expectations", "expected.toml", "--strict"]) == 0
        assert main(["compare", "shards", "chol-results", "-o", "out"]) == 0

    def test_output_folders_can_be_used_again(self):
        assert main(["run", "--target", "numpy", *CASES, "-o", "run"]) == 0
        assert [record.target for record in records.read_all([Path("run")])] == ["numpy"]
        assert main(["merge", "run", "-o", "compressed", "--compress"]) == 0
        assert main(["compare", "run", "shards", "-o", "comparison"]) == 1
        assert main(["bench", "--target", "numpy", "--shape", "2x2", "-o", "bench"]) == 0

    def test_a_tuning_table_is_found_and_used(self, monkeypatch):
        monkeypatch.setenv("CHOL_TUNING_DIR", "tuning")
        (path,) = Path("tuning").iterdir()
        written = json.loads(path.read_text())
        table, source = _tuning.table_for(written["gpu"], written["cusolver"])
        assert source == str(path)
        for point in written["points"]:
            assert table.estimate(point["dtype"], point["batch"], point["n"]) == point["seconds"]

    def test_a_program_written_from_the_manual_runs(self):
        done = subprocess.run([sys.executable, HERE / "program.py"], capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()


def vars_of(value):
    """The fields that release 0.1.0 stored of a library or a finding."""
    names = ("name", "version", "distribution", "path", "check", "observed", "expected")
    return {name: getattr(value, name) for name in names if getattr(value, name, None)}


@pytest.mark.parametrize(("command", "flags"), INTERFACE["flags"].items())
def test_every_command_keeps_its_flags(capsys, command, flags):
    package, *words = command.split()
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(f"{package}.__main__").main([*words, "--help"])
    assert set(flags) <= set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", capsys.readouterr().out))


@pytest.mark.parametrize(("module", "names"), INTERFACE["names"].items())
def test_every_module_keeps_its_names(module, names):
    assert [name for name in names if not hasattr(importlib.import_module(module), name)] == []
