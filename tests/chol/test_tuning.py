"""Tuning tables: which one is used, and what it says between its measurements."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import chol
from chol import _tuning as tuning
from chol.__main__ import main
from chol._gpu import dispatch
from chol._tuning.architectures import settings_for


def table(*points):
    return tuning.Table("A GPU", "1.2", tuple(tuning.Point(d, *p) for d in tuning.DTYPES for p in points))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CHOL_TUNING_DIR", str(tmp_path / "tuning"))


def test_times_follow_a_power_law_between_measurements_and_stay_put_beyond_them():
    measured = table(*((n, batch, {"looped": batch * n**3}) for n in (2, 8) for batch in (1, 16)))
    assert measured.estimate("float32", 4, 4) == pytest.approx({"looped": 4 * 4**3})
    assert measured.estimate("float32", 99, 99) == {"looped": 16 * 8**3}
    assert measured.estimate("float32", 1, 1) == {"looped": 2**3}


def test_a_method_is_not_estimated_where_a_neighbour_lacks_it():
    measured = table((2, 1, {"fused": 1, "looped": 2}), (8, 1, {"looped": 2}))
    assert set(measured.estimate("float64", 1, 2)) == {"fused", "looped"}
    assert set(measured.estimate("float64", 1, 3)) == {"looped"}


def test_a_stored_table_serves_only_its_own_gpu_and_cusolver():
    own, path = table((2, 1, {"looped": 0.5})), tuning.path_for("A GPU", "1.2")
    tuning.write(own, path)
    assert tuning.table_for("A GPU", "1.2") == (own, str(path))
    assert tuning.table_for("A GPU", "1.3")[1] == tuning.table_for("B GPU", "1.2")[1] == "shipped"


DAMAGE = {
    "not valid JSON": lambda text: text[:-20],
    "nested far too deeply": lambda text: "[" * 10**5,
    "JSON at line 2, column 10": lambda text: text.replace('"float32"', "float32").replace(": ", ":"),
    "format is 2": lambda text: text.replace('"format": 1', '"format": 2'),
    "field is missing": lambda text: text.replace('"batch"', '"other"'),
    "wrong kind": lambda text: text.replace("0.5", '"fast"'),
    "not a positive number": lambda text: text.replace("0.5", "NaN"),
    "no times for complex64": lambda text: text.replace("complex64", "float32"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_table_is_ignored_with_a_warning(cause):
    path = tuning.path_for("A GPU", "1.2")
    tuning.write(table((2, 1, {"looped": 0.5})), path)
    path.write_text(DAMAGE[cause](path.read_text()))
    with pytest.warns(RuntimeWarning, match=f"{cause}.*chol tune"):
        assert tuning.table_for("A GPU", "1.2")[1] == "shipped"


def test_a_table_saved_as_utf_16_is_read():
    own, path = table((2, 1, {"looped": 0.5})), tuning.path_for("A GPU", "1.2")
    tuning.write(own, path)
    path.write_text(path.read_text(), encoding="utf-16")
    assert tuning.table_for("A GPU", "1.2") == (own, str(path))


def test_the_shipped_table_measures_every_method_and_no_other():
    assert tuning.shipped(settings_for("sm_90")).methods == set(chol.METHODS["cuda"])
    assert tuning.shipped().methods == set(chol.METHODS["cuda"]) - {"split"}


class Card:
    """What `dispatch` asks of a GPU."""

    def __init__(self, architecture="sm_90", libraries=True):
        self.device, self.settings = SimpleNamespace(name="A GPU"), settings_for(architecture)
        self.has_libraries = lambda: libraries


def choice(card, count, n, dtype="float64"):
    return dispatch.choose(card, count, n, np.dtype(dtype))


@pytest.fixture
def stored(monkeypatch):
    monkeypatch.setattr(chol.cuda, "load", lambda: SimpleNamespace(version="1.2"))
    return lambda own: tuning.write(own, tuning.path_for("A GPU", "1.2"))


@pytest.mark.parametrize(("seconds", "method"), [(1, "fused"), (1e-9, "looped")])
def test_a_method_that_a_users_table_lacks_gets_its_shipped_times(stored, seconds, method):
    stored(table((2, 1, {"looped": seconds})))
    chosen = choice(Card(), 1, 16)
    assert (chosen.method, chosen.table) == (method, str(tuning.path_for("A GPU", "1.2")))


def test_a_method_that_was_too_slow_to_time_stays_out(stored):
    slow = dict.fromkeys(chol.METHODS["cuda"], 5)
    stored(table((2, 1, slow), (2, 4, {"batched": 1, "blocked": 2})))
    assert choice(Card(), 4, 2).method == "batched"


def test_without_cusolver_auto_takes_our_own_kernels():
    assert choice(Card(), 1, 32768).method == "looped"
    without = choice(Card(libraries=False), 1, 32768)
    assert without.method == "blocked"
    assert "need no cuSOLVER" in without.reason


def test_on_an_unmeasured_card_a_close_call_goes_to_cusolver(monkeypatch):
    close = table((2, 1, {"blocked": 1, "looped": 1.1}), (4, 1, {"blocked": 1, "looped": 2}))
    monkeypatch.setattr(tuning, "shipped", lambda _: close)
    assert choice(Card("sm_90"), 1, 2).method == "blocked"
    assert [choice(Card("sm_86"), 1, n).method for n in (2, 4)] == ["looped", "blocked"]


def test_a_card_without_float64_tensor_cores_is_not_judged_by_their_times():
    assert [choice(Card(name), 1, 4096).method for name in ("sm_90", "sm_80")] == ["blocked", "looped"]


def test_beyond_the_table_a_close_call_goes_to_cusolver(monkeypatch):
    monkeypatch.setattr(tuning, "shipped", lambda _: table((400, 1, {"blocked": 1, "looped": 1.1})))
    assert [choice(Card(), 1, n).method for n in (400, 401)] == ["blocked", "looped"]


def test_auto_takes_split_only_for_float32_beyond_one_square_on_a_measured_card():
    assert choice(Card(), 1, 4096, "float32").method == "split"
    others = (Card(), 1, 4096), (Card(), 2, 128, "float32"), (Card("sm_86"), 1, 4096, "float32")
    assert "split" not in {choice(*each).method for each in others}


def test_tune_without_a_gpu_says_so(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = subprocess.run([sys.executable, "-m", "chol", "tune"], capture_output=True, text=True, check=False)
    assert run.returncode == 3
    assert "without a GPU" in run.stderr


@pytest.mark.gpu
def test_auto_follows_the_table_that_tune_stores(cupy, monkeypatch, capsys):
    from chol._gpu import survey

    monkeypatch.setattr(survey, "rows", lambda: [(cupy.dtype(dtype), 4) for dtype in tuning.DTYPES])
    assert main(["tune"]) == 0
    path = tuning.path_for(chol.cuda.devices()[0].name, chol.cuda.load().version)
    assert str(path) in capsys.readouterr().out
    stored = json.loads(path.read_text())
    for point in stored["points"]:
        point["seconds"]["looped"] = 1e-9
    path.write_text(json.dumps(stored))
    script = "import chol, cupy; plan = chol.plan(cupy.eye(4)); print(plan.method, plan.table)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == f"looped {path}"
