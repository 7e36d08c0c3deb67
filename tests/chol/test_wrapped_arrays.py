"""An array that is more than its memory gives the right answer or a CholError, as every argument."""

import collections
import warnings

import numpy as np
import pytest

import chol

G = [[4.0, 2.0], [2.0, 5.0]]
L = [[2, 0], [1, 2]]

# Each takes the array under test, and an ordinary one of the same library.
CALLS = {
    "cholesky": lambda x, plain: chol.cholesky(x),
    "cholesky_ex": lambda x, plain: chol.cholesky_ex(x)[0],
    "out": lambda x, plain: chol.cholesky(plain, out=x),
    "factor": lambda x, plain: chol.solve(x, plain),
    "b": lambda x, plain: chol.solve(plain, x),
    "inverse": lambda x, plain: chol.inverse(x),
    "list": lambda x, plain: chol.cholesky([plain, x]),
    "rows": lambda x, plain: chol.solve(np.eye(2), collections.deque([(x[0], x[1])])),
}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


@pytest.fixture
def torch():
    with warnings.catch_warnings(action="ignore"):  # of tracers, and of prototype features
        yield pytest.importorskip("torch")


def with_tangent(torch, f, a):
    with torch.autograd.forward_ad.dual_level(), torch.no_grad():
        return f(torch.autograd.forward_ad.make_dual(a, torch.ones_like(a)))


def with_make_fx(torch, f, a):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(f)(a)


TRANSFORMS = {
    "tangent": with_tangent,
    "requires a gradient": lambda torch, f, a: f(a.requires_grad_()),
    "functionalize": lambda torch, f, a: torch.func.functionalize(f)(a),
    "vmap": lambda torch, f, a: torch.vmap(f)(a[None]),
    "jvp": lambda torch, f, a: torch.func.jvp(f, (a,), (a,)),
    "grad": lambda torch, f, a: torch.func.grad(f)(a),
    "jit.trace": lambda torch, f, a: torch.jit.trace(f, a),
    "make_fx": with_make_fx,
    "Proxy": lambda torch, f, a: torch.fx.symbolic_trace(f),
    "FakeTensor": lambda torch, f, a: f(torch._subclasses.FakeTensorMode().from_tensor(a)),
    "MaskedTensor": lambda torch, f, a: f(torch.masked.masked_tensor(a, a > 2)),
}


@pytest.mark.parametrize("cause", TRANSFORMS)
@pytest.mark.parametrize("call", ["out", "list", "rows"])
def test_a_transformed_tensor_is_refused_in_a_list_and_as_out(torch, call, cause):
    plain = torch.tensor(G)
    with pytest.raises(chol.CholError, match=cause):
        TRANSFORMS[cause](torch, lambda x: CALLS[call](x, plain), torch.tensor(G))


@pytest.mark.parametrize("cause", ["jit.trace", "Proxy", "MaskedTensor"])
def test_what_would_miss_the_call_is_refused_everywhere(torch, call, cause):
    plain = torch.tensor(G)
    with pytest.raises(chol.CholError, match=cause):
        TRANSFORMS[cause](torch, lambda x: call(x, plain), torch.tensor(G))


def test_a_constant_inside_a_transform_is_factored(torch):
    a = torch.tensor(G)
    assert torch.func.functionalize(lambda x: x + chol.cholesky(a))(torch.zeros(2, 2)).tolist() == L
    assert torch.func.grad(lambda x: (x * chol.cholesky(a)).sum())(a).tolist() == L


def test_tensors_that_are_not_plain_memory_are_refused(torch):
    a, freed = torch.tensor(G), torch.tensor(G)
    freed.untyped_storage().resize_(0)
    for cause, tensor in {
        "nested": torch.nested.nested_tensor([a, a]),
        "bits16": a.view(torch.bits16),
        "UninitializedParameter": torch.nn.UninitializedParameter(requires_grad=False),
        "no memory": freed,
    }.items():
        with pytest.raises(chol.CholError, match=cause):
            chol.cholesky(tensor)


def test_an_autograd_function_carries_a_tangent_around_chol(torch):
    class Root(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.root = chol.cholesky(x)
            return ctx.root

        jvp = staticmethod(lambda ctx, tangent: tangent / ctx.root / 2)

    def tangent_of_sum(x):
        return torch.autograd.forward_ad.unpack_dual(x + Root.apply(x)).tangent

    assert with_tangent(torch, tangent_of_sum, torch.tensor([[4.0]])).item() == 1.25


def test_tensors_that_lose_nothing_are_taken(torch):
    a = torch.tensor(G)
    with torch.inference_mode():
        assert chol.cholesky(torch.nn.Parameter(a)).tolist() == L
    assert chol.cholesky(a.as_subclass(type("Tagged", (torch.Tensor,), {}))).tolist() == L
    assert chol.cholesky([a.cfloat().conj()]).tolist() == [L]


def test_torch_compile_breaks_its_graph_for_out(torch):
    graphs = []
    compiled = torch.compile(
        lambda x: chol.cholesky(x * 4, out=x) / 2, backend=lambda graph, inputs: graphs.append(graph) or graph
    )
    assert [compiled(torch.tensor(G) * k).tolist() for k in (1, 4)] == [L, [[4, 0], [2, 4]]]
    assert len(graphs) == 2


@pytest.mark.parametrize("transform", ["jit", "grad", "vmap"])
@pytest.mark.parametrize(
    ("name", "fix"), [("out", "Leave `out` out"), ("list", "one array"), ("rows", "one array")]
)
def test_a_jax_tracer_is_refused_as_out_and_inside_lists(name, fix, transform):
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        a = jax.numpy.array([G, G])
        with pytest.raises(chol.CholError, match=fix):
            getattr(jax, transform)(lambda x: CALLS[name](x, a))(a)


def test_what_else_jax_makes_is_refused():
    jax = pytest.importorskip("jax")
    deleted = jax.numpy.array(G)
    deleted.delete()
    with jax.enable_x64():
        double = jax.numpy.array(G)
    for cause, array in {
        "key": jax.random.key(0),
        "ShapeDtypeStruct": jax.ShapeDtypeStruct((2, 2), "float32"),
        "deleted": deleted,
        "jax_enable_x64": double,
    }.items():
        with pytest.raises(chol.CholError, match=cause):
            chol.cholesky(array)
    with pytest.raises(chol.CholError, match="True or False"):
        jax.jit(lambda upper: chol.cholesky(G, upper=upper))(True)


def test_masked_entries_are_refused_wherever_they_lie(call):
    with pytest.raises(chol.InputTypeError, match="masked entries"):
        call(np.ma.masked_equal(G, 2), np.array(G))


def test_a_mask_is_seen_behind_another_object_and_an_empty_one_is_harmless():
    class Variable:
        def __array__(self, dtype=None, copy=None):
            return np.ma.masked_equal(G, 2)

    for a in (Variable(), [[np.ma.masked]]):
        with pytest.raises(chol.InputTypeError, match="masked entries"):
            chol.cholesky(a)
    assert chol.cholesky([np.ma.masked_equal(G, 7)]).tolist() == [L]


def test_pandas_nullable_columns_are_numbers_unless_one_is_missing():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(G)
    for a in (frame.convert_dtypes(), frame.astype({0: "Int8", 1: "Float64"}), frame.astype(object)):
        assert (chol.cholesky(a).tolist(), chol.cholesky([a]).tolist()) == (L, [L])
    assert chol.cholesky(frame.astype("Float32")).dtype == np.float32
    assert chol.solve(L, frame[0].astype(object)).tolist() == [1, 0]
    with pytest.raises(chol.InputTypeError, match=r"missing values.*fillna"):
        chol.cholesky(frame.convert_dtypes().mask(frame == 2))
    with pytest.raises(chol.InputTypeError, match="Convert it"):
        chol.cholesky(frame.astype(str))


def test_arrays_and_none_in_the_wrong_place_are_refused(torch):
    endless = []
    endless += [endless, endless]
    for cause, wrong in [
        ("True or False", lambda: chol.cholesky(G, upper=np.array([True, False]))),
        ("True or False", lambda: chol.inverse(G, upper=torch.ones(2))),
        ("no method", lambda: chol.cholesky(G, method=np.array(["auto", "lapack"]))),
        ("is None", lambda: chol.solve(torch.eye(2), None)),
        ("nested too deeply", lambda: chol.cholesky(endless)),
    ]:
        with pytest.raises(chol.CholError, match=cause):
            wrong()
