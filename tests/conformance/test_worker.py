"""Whatever a target does to its process is the result of that one case."""

import os
import platform
import signal
import subprocess
import sys
import sysconfig
import textwrap
import time
import venv
from pathlib import Path

import numpy as np
import pytest

from chol.errors import InputError, UnavailableError
from chol_conformance import targets
from chol_conformance.inputs.layouts import LAYOUTS
from chol_conformance.model.case import Case, Operation, Scenario
from chol_conformance.model.outcome import Call, Mishap, Variant
from chol_conformance.worker import RequestError, Worker, why_unavailable
from chol_conformance.worker.paths import without_absolute_paths
from chol_conformance.worker.scenarios import perform

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")

TEMPLATE = """
import ctypes, os, signal, subprocess, sys, threading, time
import numpy as np
import chol_conformance

state = {{}}

@chol_conformance.target({declared})
def factor(a, upper, out=None):
    if state.get("poisoned"):
        raise RuntimeError("an illegal memory access was encountered")
    if a.shape[-1] == 3:
{body}
    return np.linalg.cholesky(a, upper=upper)
"""


@pytest.fixture
def misbehaving(tmp_path):
    """A correct target, but for what `body` does when n = 3."""

    def write(body, declared=""):
        file = tmp_path / "solver.py"
        file.write_text(
            TEMPLATE.format(body=textwrap.indent(textwrap.dedent(body), " " * 8), declared=declared)
        )
        return targets.resolve(f"{file}:factor")

    return write


def run(worker, n, layout="c", scenario=Scenario.PLAIN, variants=(Variant.PLAIN,)):
    operand = LAYOUTS[layout].place(4 * np.eye(n), np.nan)
    return worker.run(
        Case("diagonal", n, layout=layout, scenario=scenario), [Call(v, (operand,)) for v in variants]
    )


def assert_works(worker):
    (reply,) = run(worker, 2).replies
    np.testing.assert_array_equal(reply.output, 2 * np.eye(2))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("body", "mishap", "detail"),
    [
        ("ctypes.string_at(0)", Mishap.CRASH, "killed by SIGSEGV"),
        ("print('last words'); os.abort()", Mishap.CRASH, "killed by SIGABRT; its last output: last words"),
        ("sys.exit(0)", Mishap.CRASH, "exited with status 0"),
        ("threading.Timer(600, int).start(); sys.exit('bye')", Mishap.CRASH, "1; its last output: bye"),
        ("os._exit(200)", Mishap.CRASH, "exited with status 200"),
        ("os.fork() or time.sleep(600); os.abort()", Mishap.CRASH, "SIGABRT"),
        ("while True: os.write(1, b'x' * 65536)", Mishap.ERROR, "16 MiB of output"),
        ("return None", Mishap.ERROR, "NoneType, not an array"),
        ("return a, 0, 0", Mishap.ERROR, "tuple, not an array"),
        ("return [a, 0]", Mishap.ERROR, "list, not an array"),
        ("return 'text'", Mishap.ERROR, "str, not an array"),
        (
            "state['poisoned'] = True; raise RuntimeError('bad launch')",
            Mishap.CRASH,
            "unusable: RuntimeError",
        ),
    ],
)
def test_a_mishap_is_the_result_of_one_case(misbehaving, body, mishap, detail):
    with Worker(misbehaving(body)) as worker:
        assert_works(worker)
        outcome = run(worker, 3)
        assert (outcome.mishap, outcome.replies) == (mishap, ())
        assert detail in outcome.detail
        assert_works(worker)


def test_a_hang_that_holds_the_interpreter_lock_times_out(misbehaving):
    with Worker(misbehaving("ctypes.PyDLL(None).sleep(600)"), timeout=2) as worker:
        outcome = run(worker, 3)
        assert (outcome.mishap, outcome.detail) == (Mishap.TIMEOUT, "no answer within 2 s")
        assert_works(worker)


def test_poison_in_the_very_first_case_does_not_reach_the_second(misbehaving):
    with Worker(misbehaving("state['poisoned'] = True; raise RuntimeError('bad launch')")) as worker:
        assert run(worker, 3).replies[0].raised.message == "bad launch"
        assert_works(worker)


def test_a_harmless_exception_is_a_reply_without_paths(misbehaving):
    with Worker(misbehaving("raise ValueError(f'see {__file__}')")) as worker:
        assert_works(worker)
        raised = run(worker, 3).replies[0].raised
    assert (raised.kind, raised.message, raised.not_positive_definite) == (
        "ValueError",
        "see solver.py",
        False,
    )


def test_printing_and_reading_standard_streams_disturb_nothing(misbehaving):
    body = "print('x' * 10**6); os.write(2, bytes(range(256))); assert sys.stdin.read() == ''"
    with Worker(misbehaving(body)) as worker:
        for _ in range(20):  # together, more than one case may write
            np.testing.assert_array_equal(run(worker, 3).replies[0].output, 2 * np.eye(3))


@needs_proc
@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_parent(misbehaving, tmp_path, death):
    pids = tmp_path / "pids"
    target = misbehaving(
        f"""
        children = [subprocess.Popen(["sleep", "600"], start_new_session=own).pid for own in (False, True)]
        with open("{pids}.new", "w") as file:
            print(os.getpid(), os.getppid(), *children, file=file)
        os.rename("{pids}.new", "{pids}")
        ctypes.PyDLL(None).sleep(600)
        """
    )
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from test_worker import *\n"
        f"with Worker(targets.resolve({target.option!r})) as worker: run(worker, 3)"
    )
    folder = Path(__file__).parent
    with subprocess.Popen([sys.executable, "-c", script], cwd=folder, stderr=subprocess.DEVNULL) as parent:
        assert eventually(pids.exists)
        assert all(map(is_running, pids.read_text().split()))
        parent.send_signal(death)
    assert eventually(lambda: not any(map(is_running, pids.read_text().split())))


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ("pass", (False, False)),
        ("a[0, 1] = -0.0", (True, False)),
        ("np.lib.stride_tricks.as_strided(a, (4,), (8,))[3] = 0", (False, True)),
    ],
)
def test_writes_to_the_input_and_to_its_gaps_are_told_apart(misbehaving, body, changes):
    with Worker(misbehaving(body)) as worker:
        (reply,) = run(worker, 3, "padded-rows").replies
    assert (reply.input_changed, reply.surroundings_changed) == changes


def test_reading_past_a_flush_operand_is_a_crash(misbehaving):
    with Worker(misbehaving("np.lib.stride_tricks.as_strided(a, (10,), (8,))[9].item()")) as worker:
        assert run(worker, 3, "c").mishap is None
        assert run(worker, 3, "flush").mishap is Mishap.CRASH


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc dirties memory on request")
def test_new_memory_is_dirty(misbehaving):
    with Worker(misbehaving("return np.empty(10**6)")) as worker:
        assert (run(worker, 3).replies[0].output < -1e38).all()


def test_a_reused_output_buffer_is_copied_after_each_call(misbehaving):
    with Worker(
        misbehaving("out = state.setdefault('out', np.zeros((3, 3))); out += 1; return out")
    ) as worker:
        replies = run(worker, 3, variants=(Variant.PLAIN, Variant.REPEAT)).replies
    assert [reply.output[0, 0] for reply in replies] == [1, 2]


@pytest.mark.parametrize(("scenario", "shift"), [(Scenario.IN_PLACE, 0), (Scenario.OVERLAP, 4 * 8)])
def test_the_output_really_aliases_the_input(misbehaving, scenario, shift):
    body = "out[...] = out.ctypes.data - a.ctypes.data; return out"
    with Worker(misbehaving(body, "scenarios=['in-place', 'overlap']")) as worker:
        (reply,) = run(worker, 3, scenario=scenario).replies
    np.testing.assert_array_equal(reply.output, np.full((3, 3), shift))
    assert not reply.input_changed
    assert not reply.surroundings_changed


def test_threads_work_on_different_inputs_at_the_same_time(misbehaving):
    body = """
        if threading.current_thread() is not threading.main_thread():
            meeting = state.setdefault("meeting", threading.Barrier(2))
            state[threading.get_ident()] = a
            meeting.wait()
            a = next(x for key, x in state.items() if key not in ("meeting", threading.get_ident()))
            meeting.wait()
    """
    with Worker(misbehaving(body, "scenarios='threads'")) as worker:
        alone, *threaded = run(worker, 3, scenario=Scenario.THREADS).replies
    assert alone.output[0, 0] == 2
    assert {reply.variant for reply in threaded} == {Variant.REPEAT}
    assert {reply.output[0, 0] for reply in threaded} == {3}  # the factor of the other thread's input


def test_a_failed_request_leaves_the_worker_usable():
    with Worker(targets.resolve("numpy")) as worker:
        with pytest.raises(RequestError, match="TypeError"):
            worker.request(perform)
        assert_works(worker)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("import no_such_package", UnavailableError, r"No module named 'no_such_package' \(bad.py, line 1\)"),
        ("def factor(", UnavailableError, r"SyntaxError.*bad.py, line 1"),
        ("import os; os.abort()", UnavailableError, "did not start: killed by SIGABRT"),
        ("", InputError, "bad.py has no function 'factor'"),
        ("factor = 3", InputError, "cannot be called"),
        ("def factor(a): pass", InputError, r"cannot be called as factor\(a, upper\)"),
    ],
)
def test_a_target_that_cannot_start_says_why(tmp_path, source, error, message):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(error, match=message) as raised, Worker(targets.resolve(f"{tmp_path}/bad.py:factor")):
        pass
    assert str(tmp_path) not in str(raised.value)


def test_a_missing_cusolver_is_not_passed_over(tmp_path):
    worker = Worker(targets.resolve("numpy"), env={"CHOL_CUSOLVER": str(tmp_path / "nowhere")})
    with pytest.raises(UnavailableError, match="CHOL_CUSOLVER"), worker:
        pass


def test_the_environment_is_the_workers_own_and_holds_no_absolute_path(misbehaving, tmp_path):
    variables = {"OPENBLAS_NUM_THREADS": "1", "LD_LIBRARY_PATH": f"{tmp_path}/a:{tmp_path}/b"}
    with Worker(misbehaving("import scipy.linalg"), env=variables) as worker:
        before = worker.environment()
        run(worker, 3)
        after = worker.environment()
    assert "scipy" not in {library.name for library in before.libraries}
    assert {"numpy", "scipy"} <= {library.name for library in after.libraries}
    assert variables | {"LD_LIBRARY_PATH": "a:b"} == {name: after.variables[name] for name in variables}
    assert "'/" not in repr(after)


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("/opt/env/lib/python3.12/site-packages/nvidia/lib/x.so: no symbol", "nvidia/lib/x.so: no symbol"),
        ('File "/home/a b/my work/f.py", line 3', 'File "f.py", line 3'),
        ("PATH=/home/me/bin:/usr/lib (/tmp/x)", "PATH=bin:lib (x)"),
        ("a/b / 2, |r|/|a|, (x)/y, wishart/n3/single", "a/b / 2, |r|/|a|, (x)/y, wishart/n3/single"),
        ("see https://example.org/a/b", "see https://example.org/a/b"),
        ("no <b>sevens</b>", "no <b>sevens</b>"),
    ],
)
def test_only_absolute_paths_are_shortened(text, cleaned):
    assert without_absolute_paths(text) == cleaned


def test_a_space_in_the_home_folder_leaves_none_of_it_behind(monkeypatch):
    monkeypatch.setenv("HOME", "/home/first last")
    assert without_absolute_paths("cannot open /home/first last/lib/x.so: gone") == "cannot open x.so: gone"


def bare_environment(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python", Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))


def test_another_interpreter_is_lent_our_packages_and_nothing_else(tmp_path, misbehaving, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python, site_packages = bare_environment(tmp_path / "env")
    assert "numpy is not installed" in why_unavailable(targets.resolve("numpy"), python)
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (site_packages / folder.name).symlink_to(folder)
    assert "scipy is not installed" in why_unavailable(targets.resolve("scipy"), python)
    with Worker(misbehaving("import rich"), python) as worker:
        assert_works(worker)
        assert run(worker, 3).replies[0].raised.kind == "ModuleNotFoundError"
        assert [x.name for x in worker.environment().libraries if x.path is None] == ["chol", "numpy"]


@pytest.mark.network
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1 has no wheels for this Python")
def test_arrays_cross_to_another_major_version_of_numpy(tmp_path):
    python, _ = bare_environment(tmp_path / "env")
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "-q",
        "--no-compile",
        "numpy==1.26.4",
    ]
    subprocess.run(install, check=True)
    with Worker(targets.resolve("numpy"), python) as worker:
        assert_works(worker)
        assert worker.contract.of(Operation.FACTOR).triangles == ("lower",)
        assert ("numpy", "1.26.4") in {(x.name, x.version) for x in worker.environment().libraries}


@pytest.mark.parametrize(
    ("python", "reason"), [("no-such-python", "not an executable"), ("true", "did not run")]
)
def test_what_is_no_interpreter_is_refused(python, reason):
    with pytest.raises(UnavailableError, match=reason), Worker(targets.resolve("numpy"), python):
        pass


@needs_proc
def test_leaving_the_context_ends_the_process(misbehaving):
    with Worker(misbehaving("return np.array(os.getpid())")) as worker:
        pid = int(run(worker, 3).replies[0].output)
        assert pid != os.getpid()
        assert is_running(pid)
    assert not is_running(pid)
