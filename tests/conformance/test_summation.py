"""The suite tells a sum that a tensor core truncates from one that is rounded. The arithmetic is a model."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from chol_conformance import cases
from chol_conformance.judge import judge
from chol_conformance.model.case import DTYPES, Case
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Outcome, Reply

SPECIMENS = Path(__file__).with_name("summation_specimens.py")
SCRIPT = Path(__file__).parents[2] / "scripts" / "count_breakdowns.py"

models = runpy.run_path(str(SPECIMENS))
LARGE, BATCH = (case for case in cases.suite("full") if case.family == "long-sums")
MEMBER = Case("long-sums", BATCH.n, (), BATCH.dtype, BATCH.triangle)


def result_of(factor, case):
    """The plain call's answer stands for the others, which would cost as much again."""
    trial = cases.make_trial(case, Contract())
    output, info = factor(trial.calls[0].operands[0].view(), case.upper)
    replies = (Reply(call.variant, output=output, info=info) for call in trial.calls)
    return judge(trial, Contract(), Outcome(tuple(replies)))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("model", "case"),
    [("in_core", MEMBER), slow("in_core", BATCH), slow("in_core", LARGE), slow("in_aligning_core", MEMBER)],
)
def test_a_sum_left_in_the_tensor_core_fails(model, case):
    assert [finding.check for finding in result_of(models[model], case).findings] == ["accuracy"]


@pytest.mark.parametrize(
    ("model", "case", "share"),
    [
        ("in_runs", MEMBER, 0.25),
        ("term_by_term", MEMBER, 0.6),
        slow("in_runs", LARGE, 0.25),
        slow("term_by_term", LARGE, 0.6),
        slow("in_aligning_runs", MEMBER, 0.25),
    ],
)
def test_short_runs_in_the_core_and_rounded_sums_pass_with_room(model, case, share):
    result = result_of(models[model], case)
    assert not result.findings
    assert result.error < share


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 7, 8, 17, 300])
def test_long_sums_come_in_every_size_and_dtype(n, dtype):
    def factor(a, upper):
        return np.linalg.cholesky(a, upper=upper), None

    assert not result_of(factor, Case("long-sums", n, (2,), dtype)).findings


@pytest.mark.parametrize(("core", "lost"), [("truncating", 0), ("aligning", 2)])
def test_the_cores_cut_toward_zero(core, lost):
    """16 terms of 3 / 8 of the last place make 6, or 4 if each is first cut to quarters."""
    place, ones = 2.0**-23, np.ones((1, 16))
    for sign in (1.0, -1.0):
        start = np.full((1, 1), sign)
        assert models[core](start, ones * sign * place * 3 / 8, ones) == sign * (1 + (6 - lost) * place)
        assert models[core](start, np.eye(1, 16) * sign * place * 3 / 4, ones) == sign


class TestCountingBreakdowns:
    @pytest.fixture
    def script(self):
        return runpy.run_path(str(SCRIPT))

    def test_only_the_matrices_on_which_two_methods_differ_count(self, script):
        ours, lapacks = np.repeat([[1, 1], [0, 0], [1, 0], [0, 1]], [500, 490, 9, 1], axis=0).T.astype(bool)
        error = np.std(ours.astype(int) - lapacks) * np.sqrt(1000)
        assert script["Excess"].of(ours, lapacks) == pytest.approx((9, 1, error, 11 / 1024))

    def test_a_method_that_fails_more_often_than_lapack_is_named(self, script, tmp_path, capsys):
        (tmp_path / "half.py").write_text(
            "import numpy as np\ndef factor(a, upper): return np.linalg.cholesky(a.astype('e').astype('f'))"
        )
        options = ["--n", "128", "--count", "40"]
        assert script["main"](["scipy", *options]) == 0
        assert ": +0 ± 0.0" in capsys.readouterr().out
        assert script["main"]([f"{tmp_path / 'half.py'}:factor", *options]) == 1
        assert "MORE OFTEN" in capsys.readouterr().out

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [("scipy --n 2 --count 5", "do not straddle"), ("chol-lapak", "chol-lapack")],
    )
    def test_a_count_that_would_show_nothing_is_refused(self, script, capsys, arguments, message):
        with pytest.raises(SystemExit, match="2"):
            script["main"](arguments.split())
        assert message in capsys.readouterr().err
