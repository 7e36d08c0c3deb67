"""A user's project folder, and the command run in it."""

import subprocess
import sys

import pytest

from chol_conformance import records

SOLVER = """
import os, pathlib, time
import numpy as np

def right(a, upper):
    return np.linalg.cholesky(a, upper=upper)

def wrong_when_upper(a, upper):
    return np.linalg.cholesky(a, upper=upper) * (2 if upper else 1)

calls = 0

def wrong_at_times(a, upper):
    global calls
    calls += 1
    return np.linalg.cholesky(a, upper=upper) * (2 if calls == 11 else 1)

cases = set()

def hangs_later(a, upper):
    cases.add((len(a), upper))
    if len(cases) == 3:
        pathlib.Path("pid.draft").write_text(str(os.getpid()))
        os.rename("pid.draft", "pid")
        time.sleep(600)
    return np.linalg.cholesky(a, upper=upper)
"""


class Project:
    # Six cases: n = 2, 3 and 4, in each triangle.
    few = ("-k", "wishart/n[234]/single/float64/*/c and not /c/")

    def __init__(self, path):
        self.path = path
        (path / "solver.py").write_text(SOLVER)

    def start(self, *arguments, module="chol_conformance", **options):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.path, **pipes, **options)

    def run(self, *arguments, expect=0, **options):
        process = self.start(*arguments, **options)
        output = process.communicate()[0]
        assert process.returncode == expect, output
        assert "Traceback" not in output
        return output

    def records(self, folder="chol-results"):
        return records.read_all([self.path / folder])

    def files(self, folder="chol-results"):
        return {path.name for path in (self.path / folder).glob("[!.]*")}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("CHOL_ENVIRONMENTS", str(tmp_path / "environments"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("COLUMNS", "200")
    return Project(tmp_path)
