"""chol's functions under PyTorch's autograd, transforms and compilers."""

import math
import subprocess
import sys

import pytest

import chol

torch = pytest.importorskip("torch")
pytest.importorskip("chol.torch")

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def hermitian(t):
    return t @ t.mH + torch.eye(t.shape[-1], dtype=t.dtype, device=t.device)


def lower(t):
    return t.tril(-1) + t.diagonal(0, -2, -1).real.diag_embed()


def density(covariance, x):
    c = 1 if x.is_complex() else 0.5
    squares = (x.conj() * torch.linalg.solve(covariance, x[..., None])[..., 0]).real.sum(-1)
    return -c * (squares + covariance.slogdet()[1] + x.shape[-1] * math.log(math.pi / c))


# Each is a function of a matrix with a positive diagonal and of right-hand sides: chol's, and PyTorch's.
FUNCTIONS = {
    "cholesky": (
        lambda t, b: chol.cholesky(hermitian(t)),
        lambda t, b: torch.linalg.cholesky(hermitian(t)),
    ),
    "cholesky_ex": (
        lambda t, b: chol.cholesky_ex(hermitian(t), upper=True).factor,
        lambda t, b: torch.linalg.cholesky(hermitian(t), upper=True),
    ),
    "cholesky_with_jitter": (
        lambda t, b: chol.cholesky_with_jitter(hermitian(t), [1e-3, 1.0]).factor,
        lambda t, b: torch.linalg.cholesky(hermitian(t)),
    ),
    "solve": (lambda t, b: chol.solve(t, b), lambda t, b: torch.linalg.solve(lower(t) @ lower(t).mH, b)),
    "solve_triangular": (
        lambda t, b: chol.solve_triangular(t, b.mT, upper=True, left=False, adjoint=True),
        lambda t, b: b.mT @ t.triu().mH.inverse(),
    ),
    "inverse": (lambda t, b: chol.inverse(t), lambda t, b: (lower(t) @ lower(t).mH).inverse()),
    "logdet": (lambda t, b: chol.logdet(t), lambda t, b: 2 * t.diagonal(0, -2, -1).real.log().sum(-1)),
    "gaussian_log_density": (
        lambda t, b: chol.gaussian_log_density(hermitian(t), b[..., 0]),
        lambda t, b: density(hermitian(t), b[..., 0]),
    ),
}
each_function = pytest.mark.parametrize(("ours", "reference"), FUNCTIONS.values(), ids=FUNCTIONS)


def operands(device, dtype=torch.float64, batch=(2,), n=3, sides=None):
    generator = torch.Generator().manual_seed(0)
    t = torch.randn(*batch, n, n, dtype=dtype, generator=generator) / n + 2 * torch.eye(n)
    b = torch.randn(*(batch if sides is None else sides), n, 2, dtype=dtype, generator=generator)
    return t.to(device).requires_grad_(), b.to(device).requires_grad_()


def loss_of(function):
    return lambda t, b: function(t, b).sin().abs().sum()


def everything(t, b):
    return sum(loss_of(ours)(t, b) for ours, _ in FUNCTIONS.values())


def with_gradients(function, *inputs):
    loss = function(*inputs)
    return loss, torch.autograd.grad(loss, inputs, allow_unused=True, materialize_grads=True)


@each_function
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_derivatives_of_first_and_second_order_match_finite_differences(device, dtype, ours, reference):
    inputs = operands(device, dtype)
    torch.testing.assert_close(ours(*inputs), reference(*inputs))
    options = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(ours, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(ours, inputs, check_fwd_over_rev=True, **options)


@each_function
def test_every_nesting_of_the_two_modes_gives_the_hessian(device, ours, reference):
    inputs = operands(device, batch=())
    expected = torch.func.jacrev(torch.func.jacrev(loss_of(reference), (0, 1)), (0, 1))(*inputs)
    for outer in (torch.func.jacfwd, torch.func.jacrev):
        for inner in (torch.func.jacfwd, torch.func.jacrev):
            torch.testing.assert_close(outer(inner(loss_of(ours), (0, 1)), (0, 1))(*inputs), expected)


@each_function
@pytest.mark.parametrize("axes", [(0, 1), (0, None), (None, 0)], ids=str)
def test_vmap_of_a_gradient_is_a_loop(device, ours, reference, axes):
    t, b = operands(device, batch=(2,), sides=(2, 2))
    inputs = t[0] if axes[0] is None else t, b[0] if axes[1] is None else b
    expected, got = (
        torch.vmap(torch.func.grad_and_value(loss_of(f), (0, 1)), axes)(*inputs) for f in (reference, ours)
    )
    torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_functions_compile_into_one_graph(device, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(everything, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for n in (3, 4)[: 1 + dynamic]:
        inputs = operands(device, n=n, batch=(5,))
        torch.testing.assert_close(with_gradients(compiled, *inputs), with_gradients(everything, *inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor_finds_the_strides_that_it_was_promised(mode):
    def loss(a, b):
        factor = chol.cholesky_ex(a, upper=True).factor
        return (chol.solve(factor, b).sum() + chol.gaussian_log_density(a, b[..., 0])).sum()

    t, b = operands("cuda")
    inputs, compiled = (
        (hermitian(t).detach().requires_grad_(), b),
        torch.compile(loss, fullgraph=True, mode=mode),
    )
    for _ in range(3):
        torch.testing.assert_close(with_gradients(compiled, *inputs), with_gradients(loss, *inputs))


def test_transforms_compile_too(device):
    transformed = torch.vmap(torch.func.grad(loss_of(FUNCTIONS["gaussian_log_density"][0])))
    inputs = [each.detach() for each in operands(device)]
    compiled = torch.compile(transformed, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*inputs), transformed(*inputs))


def test_an_exported_program_calls_the_operators(device):
    class Solver(torch.nn.Module):
        def forward(self, t, b):
            return chol.solve(chol.cholesky(hermitian(t)), b)

    t, b = (each.detach() for each in operands(device))
    program = torch.export.export(Solver(), (t, b))
    torch.testing.assert_close(program.module()(2 * t, b), torch.linalg.solve(hermitian(2 * t), b))


def test_cholesky_raises_wherever_it_runs(device):
    def unused(a):
        chol.cholesky(a)
        return a + 1

    a = torch.tensor([[[1.0, 2], [2, 1]]], device=device)
    compiled = torch.compile(unused, fullgraph=True, backend="aot_eager")
    for function in (
        torch.vmap(chol.cholesky),
        lambda a: chol.cholesky(a.clone().requires_grad_()),
        compiled,
    ):
        with pytest.raises(chol.NotPositiveDefiniteError):
            function(a)


def test_compiled_code_can_catch_the_failure_and_change_the_jitter():
    @torch.compile(backend="eager")
    def repaired(a, jitter):
        try:
            return chol.cholesky(a)
        except chol.NotPositiveDefiniteError:
            return chol.cholesky_with_jitter(a, [jitter]).factor

    whole = torch.compile(
        lambda *given: chol.cholesky_with_jitter(*given).factor, fullgraph=True, backend="eager"
    )
    a = -torch.ones(1, 1)
    for function in (repaired, whole):
        assert [function(a, jitter).item() for jitter in (2.0, 5.0, 10.0)] == [1, 2, 3]


@pytest.mark.parametrize("factor", [chol.cholesky_ex, torch.linalg.cholesky_ex], ids=["own", "installed"])
def test_a_tangent_made_in_a_compiled_graph_is_kept(factor):
    forward_ad = torch.autograd.forward_ad

    @torch.compile(fullgraph=True, backend="eager")
    def tangent(a):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(factor(forward_ad.make_dual(a, a))[0]).tangent

    with chol.torch.installed(always=True):
        assert tangent(torch.tensor([[4.0]])).item() == 1


def test_a_failed_members_nan_stays_in_its_own_gradient(device):
    t, b = operands(device)
    a = (hermitian(t).detach() * torch.tensor([1, -1], device=device)[:, None, None]).requires_grad_()
    for loss in (chol.cholesky_ex(a).factor, chol.gaussian_log_density(a, b[..., 0])):
        (gradient,) = torch.autograd.grad(loss.sum(), a)
        assert gradient[0].isfinite().all()
        assert gradient[1].isnan().all()


def test_info_and_jitter_are_constants(device):
    _, info, jitter = chol.cholesky_with_jitter(hermitian(operands(device)[0]))
    assert (info.requires_grad, jitter.requires_grad) == (False, False)


def test_gradients_keep_their_precision_under_autocast_and_tf32(device):
    inputs = operands(device, torch.float32, n=40)
    loss = loss_of(FUNCTIONS["inverse"][0])
    expected = with_gradients(loss, *inputs)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            got = with_gradients(loss, *inputs)
    finally:
        torch.set_float32_matmul_precision("highest")
    torch.testing.assert_close(got, expected, rtol=1e-5, atol=1e-6)


def test_empty_tensors_have_empty_gradients(device):
    for shape in ({"batch": (0,)}, {"n": 0}):
        inputs = operands(device, **shape)
        assert [each.shape for each in with_gradients(everything, *inputs)[1]] == [
            each.shape for each in inputs
        ]


@pytest.mark.gpu
def test_a_step_with_its_backward_pass_replays_as_a_cuda_graph():
    def loss(t, b):
        return sum(loss_of(ours)(t, b) for name, (ours, _) in FUNCTIONS.items() if name != "cholesky")

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        inputs = operands("cuda")
        with_gradients(loss, *inputs)
    with torch.cuda.graph(graph, stream=stream):
        captured = with_gradients(loss, *inputs)
    inputs[0].data *= 2
    graph.replay()
    torch.testing.assert_close(captured, with_gradients(loss, *inputs))


def operator_samples(device):
    t, b = (each.detach() for each in operands(device, torch.complex128))
    a, x = hermitian(t), b[..., 0]
    return {
        "factor": (a, True, "auto"),
        "factor_or_raise": (a, False, "auto"),
        "factor_with_jitter": (a, False, [1e-3]),
        "solve": (t[0], b, False),
        "solve_triangular": (t, b.mT, False, False, True, False),
        "inverse": (t, False),
        "logdet": (t,),
        "gaussian_log_density": (a[0], x),
        "factor_backward": (t, a, False),
        "gaussian_backward": (t, x, x[:, 0].real),
    }


@pytest.mark.parametrize("name", operator_samples("cpu"))
def test_the_operators_pass_opcheck(device, name):
    sample = [
        each.clone().requires_grad_() if torch.is_tensor(each) else each
        for each in operator_samples(device)[name]
    ]
    assert set(torch.library.opcheck(getattr(torch.ops.chol, name).default, sample).values()) == {"SUCCESS"}


def test_an_operator_refuses_operands_that_do_not_fit(device):
    t, b = operands(device)
    for wrong in (b[..., :2, :], b.float(), b[0, 0], torch.cat([b, b])):
        with pytest.raises(chol.InputError, match="cannot take"):
            torch.ops.chol.solve(t, wrong, False)


@pytest.mark.slow
def test_a_first_call_may_come_from_compiled_code():
    program = """
import chol, torch
factor = torch.compile(lambda a: chol.cholesky_ex(a).factor, fullgraph=True, backend="eager")
print(factor(torch.tensor([[4.0]])).item())
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "2.0\n", ran.stderr
