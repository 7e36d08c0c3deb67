"""PyTorch's own operators, with chol installed under them."""

import math
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import chol

torch = pytest.importorskip("torch")
pytest.importorskip("chol.torch")

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit.script|torch.cholesky is deprecated)")

SCRIPTS = Path(__file__).parents[2] / "scripts"
OPERATIONS = {
    "linalg.cholesky": "factor",
    "linalg.cholesky_ex": "factor",
    "linalg.solve_triangular": "solve_triangular",
    "cholesky_solve": "solve",
    "cholesky_inverse": "inverse",
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=OPERATIONS)
def opinfo(request):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return next(each for each in op_db if each.name == request.param and not each.variant_test_name)


def taken():
    return {call.operation for call in chol.torch.calls() if call.taken}


def positive_definite(device, *shape, dtype=torch.float64):
    g = torch.randn(*shape, shape[-1], dtype=dtype, generator=torch.Generator().manual_seed(0))
    return (g @ g.mH / shape[-1] + torch.eye(shape[-1])).to(device)


def assert_alike(got, expected):
    """In values and in strides, but for those of axes that have no second element."""
    torch.testing.assert_close(
        got, expected, rtol=1e-3 if _is_single(got) else 1e-9, atol=1e-4 if _is_single(got) else 1e-10
    )
    for one, other in zip(*map(_tensors, (got, expected)), strict=True):
        axes = [axis for axis, length in enumerate(one.shape) if length > 1 and one.numel()]
        assert [one.stride(axis) for axis in axes] == [other.stride(axis) for axis in axes]


def _tensors(results):
    return list(results) if isinstance(results, tuple) else [results]


def _is_single(results):
    return _tensors(results)[0].dtype.to_real() is torch.float32


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64, torch.complex128], ids=str)
def test_pytorchs_samples_give_the_stock_values_and_strides(device, opinfo, dtype):
    samples = list(opinfo.sample_inputs(device, dtype))
    expected = [opinfo(each.input, *each.args, **each.kwargs) for each in samples]
    with chol.torch.installed(always=True):
        for sample, stock in zip(samples, expected, strict=True):
            assert_alike(opinfo(sample.input, *sample.args, **sample.kwargs), stock)
            for make in (
                torch.empty_like,
                lambda x: x.new_empty(0),
                lambda x: x.new_empty(*x.shape, 2)[..., 0],
            ):
                out = tuple(map(make, stock)) if isinstance(stock, tuple) else make(stock)
                returned = opinfo(sample.input, *sample.args, **sample.kwargs, out=out)
                assert list(map(id, _tensors(returned))) == list(map(id, _tensors(out)))
                assert_alike(*(tuple(x.contiguous() for x in _tensors(each)) for each in (out, stock)))
    assert OPERATIONS[opinfo.name] in taken()


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("most", [3, pytest.param(None, marks=pytest.mark.slow)])
def test_pytorchs_gradient_checks_pass(device, opinfo, dtype, most):
    from torch.testing._internal.common_utils import gradcheck, gradgradcheck

    with chol.torch.installed(always=True):
        samples = list(opinfo.sample_inputs(device, dtype, requires_grad=True))
        for sample in samples[:: len(samples) // most if most else 1]:
            inputs = [each for each in (sample.input, *sample.args) if torch.is_tensor(each)]

            def function(*tensors, sample=sample):
                rest = sample.args[len(tensors) - 1 :]
                result = opinfo.gradcheck_wrapper(opinfo.op, *tensors, *rest, **sample.kwargs)
                return sample.output_process_fn_grad(result)

            forward = {"check_batched_forward_grad": opinfo.check_batched_forward_grad}
            assert gradcheck(
                function,
                inputs,
                check_forward_ad=True,
                check_batched_grad=opinfo.check_batched_grad,
                **forward,
            )
            assert gradgradcheck(
                function, inputs, check_fwd_over_rev=True, check_batched_grad=opinfo.check_batched_gradgrad
            )
    assert OPERATIONS[opinfo.name] in taken()


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except (RuntimeError, IndexError) as error:
        return type(error), str(error).partition("\n")[0]


def test_errors_are_pytorchs_own(device):
    a = positive_definite(device, 2, 3)
    indefinite, new = a * torch.tensor([1, -1], device=device)[:, None, None], a.new_empty
    wrong = [
        lambda: torch.linalg.cholesky(indefinite),
        lambda: torch.linalg.cholesky(indefinite[1].requires_grad_(), upper=True),
        lambda: torch.linalg.cholesky_ex(indefinite, check_errors=True),
        lambda: torch.linalg.cholesky_ex(indefinite.clone().requires_grad_(), check_errors=True),
        lambda: torch.linalg.cholesky(a[..., :2]),
        lambda: torch.linalg.cholesky(a[0, 0]),
        lambda: torch.linalg.cholesky(a.long()),
        lambda: torch.linalg.cholesky_ex(a, out=(new(0), new(0))),
        lambda: torch.linalg.solve_triangular(a, a[:, :2], upper=True),
        lambda: torch.linalg.solve_triangular(a, a[0, 0], upper=True, out=new(0)),
        lambda: torch.cholesky_solve(a.float(), a),
        lambda: torch.cholesky_solve(a.repeat(2, 1, 1), a),
        lambda: torch.cholesky_inverse(a, out=new(0).long()),
    ]
    expected = list(map(outcome, wrong))
    assert all(isinstance(each[1], str) for each in expected)
    with chol.torch.installed(always=True):
        assert list(map(outcome, wrong)) == expected


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_a_factor_need_not_have_a_positive_diagonal(device, upper, dtype):
    a = positive_definite(device, 2, 4, dtype=dtype)
    lower = torch.linalg.cholesky(a) * torch.tensor([1, -1, -1, 1], device=device)
    factor = lower.mH.resolve_conj() if upper else lower
    with chol.torch.installed(always=True):
        torch.testing.assert_close(torch.cholesky_solve(a, factor, upper), a @ a.inverse())
        torch.testing.assert_close(torch.cholesky_inverse(factor, upper), a.inverse())


def test_lazily_conjugated_triangles_keep_their_meaning(device):
    t = positive_definite(device, 2, 3, dtype=torch.complex128)
    pairs = [(a, b) for a in (t.conj(), t.mH, t[0].mH, t._neg_view()) for b in (t, t.mH, t[:1])]
    expected = [torch.linalg.solve_triangular(*pair, upper=True) for pair in pairs]
    with chol.torch.installed(always=True):
        for pair, stock in zip(pairs, expected, strict=True):
            assert_alike(torch.linalg.solve_triangular(*pair, upper=True), stock)
    assert all(call.taken for call in chol.torch.calls())


@pytest.mark.parametrize("always", [False, True])
@pytest.mark.parametrize("pivot", [-1, math.nan, math.inf])
@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
def test_a_failed_factorization_is_never_a_success(device, always, pivot, batch):
    """On CUDA the stock kernel misses a bad pivot that ends a block of 64, and NaN in a batch."""
    a = torch.eye(64, device=device).repeat(*batch, 1, 1)
    a[..., -1, -1] = pivot
    with chol.torch.installed(always=always):
        for upper in (False, True):
            assert (torch.linalg.cholesky_ex(a, upper=upper).info == 64).all()
            resized = a.new_empty(1), a.new_empty(0, dtype=torch.int32)  # which only the stock kernel takes
            with pytest.warns(UserWarning, match="resized"):
                assert (torch.linalg.cholesky_ex(a, upper=upper, out=resized).info == 64).all()
            with pytest.raises(torch.linalg.LinAlgError, match="order 64"):
                torch.linalg.cholesky(a, upper=upper)
            if hasattr(torch.ops.aten, "cholesky"):  # until PyTorch 2.14
                with pytest.raises(torch.linalg.LinAlgError, match="order 64"):
                    torch.ops.aten.cholesky(a, upper)


def test_results_and_inputs_can_still_be_resized():
    a = positive_definite("cpu", 2, 3)
    with chol.torch.installed(always=True):
        factor, info = torch.linalg.cholesky_ex(a)
        for tensor in (torch.cholesky_solve(a, factor), torch.cholesky_inverse(factor), a, factor, info):
            assert tensor.resize_(1000).shape == (1000,)


def test_installing_nests_and_is_undone():
    a = positive_definite("cpu", 3)

    def is_taken():
        chol.torch.calls(clear=True)
        torch.linalg.cholesky(a)
        return [call.taken for call in chol.torch.calls()]

    before = torch._C._dispatch_dump("aten::linalg_cholesky_ex")
    with chol.torch.installed():
        assert is_taken() == [False]
        assert str(*chol.torch.calls()) == "factor(float64[3, 3]) on cpu: stock, as chol is not faster"
        with chol.torch.installed(always=True):
            assert is_taken() == [True]
        assert is_taken() == [False]
        torch.linalg.cholesky(a.expand(10_000, 3, 3))
        assert chol.torch.calls()[-1].taken == ("simd" in chol.METHODS["cpu"])
    chol.torch.uninstall()
    assert is_taken() == []
    assert torch._C._dispatch_dump("aten::linalg_cholesky_ex") == before


def test_a_short_solve_is_left_to_pytorch_on_the_cpu():
    factor = torch.linalg.cholesky(positive_definite("cpu", 16, 96))
    with chol.torch.installed():
        torch.cholesky_solve(factor[..., :1], factor)
    assert [call.reason for call in chol.torch.calls()] == ["chol is not faster"]


@pytest.mark.parametrize("whole", [pytest.param(False, marks=pytest.mark.slow), True])
def test_compiled_autograd_gives_the_eager_gradient(device, whole):
    def loss(a, upper):
        factor = torch.linalg.cholesky(a, upper=upper)
        return (factor if whole else chol.solve(factor, a.cos(), upper=upper)).sin().sum()

    compiler = torch.compile(backend="eager", fullgraph=whole)
    for upper in (False, True):
        a = positive_definite(device, 2, 3).requires_grad_()
        (expected,) = torch.autograd.grad(loss(a, upper), a)
        with chol.torch.installed(always=True):
            result = loss(a, upper)
            with torch._dynamo.compiled_autograd._enable(compiler):
                result.backward()
        torch.testing.assert_close(a.grad, expected)
        assert "factor_backward" in taken()


def test_the_compilers_dispatcher_finds_the_stock_kernels_again():
    def gradient():
        a = positive_definite("cpu", 3).requires_grad_()
        with torch._dispatch.python.enable_python_dispatcher():
            return torch.autograd.grad(torch.cholesky_solve(a.cos(), torch.linalg.cholesky(a)).sum(), a)

    with chol.torch.installed(always=True):
        expected = gradient()
    torch.testing.assert_close(gradient(), expected)


@pytest.mark.parametrize("how", ["backward", "torch.func", "compile", "checkpoint", "inference"])
def test_chol_is_reached_however_the_operator_is_called(device, how):
    def loss(a):
        factor = torch.linalg.cholesky(a)
        return torch.cholesky_solve(a.cos(), factor).sum() + torch.cholesky_inverse(factor).sum()

    def gradient(function):
        return lambda a: torch.autograd.grad(function(a.requires_grad_()), a)

    backend = "inductor" if device == "cuda" else "aot_eager"
    function = {
        "backward": lambda: gradient(loss),
        "torch.func": lambda: torch.vmap(torch.func.grad(loss)),
        "compile": lambda: gradient(torch.compile(loss, fullgraph=True, backend=backend)),
        "checkpoint": lambda: gradient(
            lambda a: torch.utils.checkpoint.checkpoint(loss, a, use_reentrant=False)
        ),
        "inference": lambda: torch.inference_mode()(loss),
    }[how]()
    expected = function(positive_definite(device, 2, 4))
    with chol.torch.installed(always=True):
        torch.testing.assert_close(function(positive_definite(device, 2, 4)), expected)
    assert {"factor", "solve", "inverse"} <= taken()
    assert ("factor_backward" in taken()) == (how in ("backward", "checkpoint"))


@pytest.mark.slow
def test_the_workloads_reach_the_stock_result(device, monkeypatch):
    """Three are GPyTorch's models."""
    pytest.importorskip("gpytorch")
    monkeypatch.syspath_prepend(SCRIPTS)
    script = runpy.run_path(str(SCRIPTS / "torch_workloads.py"))

    def trained(make):
        step = script["seeded"](make, device, shrink=64)
        return [step() for _ in range(4)][-1]

    for name, make in script["WORKLOADS"].items():
        expected = trained(make)
        with chol.torch.installed(always=True):
            torch.testing.assert_close(trained(make), expected, rtol=1e-3, atol=1e-4, msg=name)
        assert "factor" in taken()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "gains"), [("time_torch.py float32 64x8 1x20", 20), ("torch_workloads.py --shrink 64", 19)]
)
def test_the_benchmarks_run_to_their_end(command, gains):
    pytest.importorskip("gpytorch")
    ran = subprocess.run([sys.executable, *command.split()], cwd=SCRIPTS, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert sum(line.endswith("x") for line in ran.stdout.splitlines()) == gains
    assert "DIFFER" not in ran.stdout
