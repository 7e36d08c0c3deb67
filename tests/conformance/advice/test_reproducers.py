"""The shipped scripts fail on the installed release where the records say that they do."""

import importlib.util
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import chol.cuda
from chol.cuda import pins
from chol_conformance import advice, targets
from chol_conformance.advice import derivation, releases
from chol_conformance.replay import Script


@pytest.mark.gpu
def test_the_scripts_of_the_installed_release_fail(tmp_path):
    loaded = chol.cuda.load()
    release = pins.toolkit_release(loaded["cusolver"].version, loaded["cublas"].version)
    label = releases.is_release(release or "") and f"CUDA {releases.representative(release)}"
    failing = {
        (record.target, result.case.id, result.cause)
        for record in derivation.history()
        if record.label == label
        for result in record.faults
    }
    due = {
        fault.id: script
        for fault in advice.shipped().faults
        if (script := fault.reproducer)
        and (script.target, script.case, script.cause) in failing
        and all(map(importlib.util.find_spec, targets.resolve(script.target).needs))
    }
    if not due:
        pytest.skip(f"no script is recorded as failing with cuSOLVER {loaded['cusolver'].version}")

    def fails(name):
        (path := tmp_path / f"{name}.py").write_text(due[name].source)
        variables = {"OPENBLAS_NUM_THREADS": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        return Script(due[name].source, due[name].sign, 60).reproduces(path, None, variables)

    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
        assert dict(zip(due, pool.map(fails, due), strict=True)) == dict.fromkeys(due, True)
    print(*due)
