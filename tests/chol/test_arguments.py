"""What the public functions accept, and what they say about the rest."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import chol

G = np.array([[4.0, 2.0], [2.0, 5.0]])
L = [[2, 0], [1, 2]]


def test_importing_chol_imports_no_gpu_library_and_no_scipy():
    script = "import sys, chol; print(*{name.partition('.')[0] for name in sys.modules})"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "chol" in imported
    assert not {"cupy", "cuda", "torch", "jax", "scipy", "chol_conformance", "chol_wheels"} & set(imported)


@pytest.mark.parametrize("a", [[[4, 2], [2, 5]], G.astype("uint8"), G.astype(">i4"), G.astype(">f8")])
def test_lists_integers_and_other_byte_orders_give_native_float64(a):
    factor = chol.cholesky(a)
    assert (factor.dtype, factor.tolist()) == (np.float64, L)


@pytest.mark.parametrize("dtype", ["float16", "longdouble", "object", "U3", "datetime64[s]"])
def test_other_dtypes_get_a_type_error_that_names_the_fix(dtype):
    with pytest.raises(TypeError, match="Convert it"):
        chol.cholesky(np.eye(2, dtype=int).astype(dtype))


REFUSALS = {
    "square matrix": lambda: chol.cholesky(np.ones((2, 3))),
    r"shape \(2,\)": lambda: chol.inverse(np.ones(2)),
    "rectangular": lambda: chol.cholesky([[1], [1, 2]]),
    "masked": lambda: chol.cholesky(np.ma.masked_equal(G, 2)),
    "dense array": lambda: chol.cholesky(scipy.sparse.csr_array(G)),
    "True or False": lambda: chol.cholesky(G, upper="L"),
    "'lapack', 'vectorized'": lambda: chol.cholesky(G, method="fused"),
    "factor's shape": lambda: chol.cholesky(G, out=np.empty((1, 2, 2))),
    "factor's dtype": lambda: chol.cholesky(G, out=np.empty((2, 2), "float32")),
    "NumPy array": lambda: chol.cholesky(G, out=[[0, 0], [0, 0]]),
    "read-only": lambda: chol.cholesky(G, out=np.broadcast_to(G, (2, 2))),
    "share memory": lambda: chol.cholesky(G, out=np.lib.stride_tricks.as_strided(np.ones(3), (2, 2), (8, 8))),
    r"b\[..., None\]": lambda: chol.solve(np.ones((3, 2, 2)), np.ones((3, 2))),
    "do not broadcast": lambda: chol.solve(np.ones((3, 2, 2)), np.ones((4, 2, 1))),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_arguments_are_refused_with_the_cause_and_the_fix(message):
    with pytest.raises(chol.CholError, match=message):
        REFUSALS[message]()


@pytest.mark.parametrize("view", [lambda a: a, np.transpose, np.flipud])
def test_out_may_be_any_view_of_the_input(view):
    a = G.copy()
    out = view(a)
    assert chol.cholesky(a, out=out) is out
    assert out.tolist() == L


def test_the_error_is_numpys_kind_and_says_which_matrix_and_which_pivot():
    a = np.tile(G, (2, 3, 1, 1))
    a[1, 1:, 1, 1] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"matrix \[1, 1\].*pivot 2.*2 matrices") as caught:
        chol.cholesky(a)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.index, error.pivot, error.count) == (
        chol.NotPositiveDefiniteError,
        (1, 1),
        2,
        2,
    )


def test_solve_keeps_a_vector_a_vector_and_promotes_types():
    x = chol.solve(np.array([L, L], "float32"), np.array([4j, 2j], "complex64"))
    assert (x.dtype, x.tolist()) == (np.complex64, [[1j, 0], [1j, 0]])


def test_plan_names_the_method_that_auto_takes(wishart):
    across = "simd" if "simd" in chol.METHODS["cpu"] else "vectorized"
    for a, method in [(wishart(3, (5000,)), across), (wishart(600), "lapack")]:
        assert (chol.plan(a).device, chol.plan(a).method) == ("cpu", method)
        np.testing.assert_array_equal(chol.cholesky(a), chol.cholesky(a, method=method))
