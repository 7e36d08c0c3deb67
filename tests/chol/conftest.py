"""Inputs and checks that the solver's tests share."""

import numpy as np
import pytest


@pytest.fixture(scope="session")
def cupy():
    import chol.cuda

    chol.cuda.load()
    import cupy

    return cupy


@pytest.fixture(scope="session")
def wishart():
    def make(n, batch=(), dtype="float64", seed=0):
        rng = np.random.default_rng([seed, n])
        g = rng.standard_normal((*batch, n, n + 2))
        if np.dtype(dtype).kind == "c":
            g = g + 1j * rng.standard_normal(g.shape)
        a = g @ g.conj().mT / (n + 2) + np.eye(n) / 8
        return ((a + a.conj().mT) / 2).astype(dtype)

    return make


@pytest.fixture(scope="session")
def assert_factors():
    """Holds a factor to the classical bound, |L L^H - A| <= (n + 1) eps sqrt(a_ii a_jj), and to its form."""

    def check(factor, a, upper=False):
        assert (factor.shape, factor.dtype) == (a.shape, a.dtype)
        lower = (factor.conj().mT if upper else factor).astype(np.complex128)
        diagonal = lower.diagonal(0, -2, -1)
        assert not np.triu(lower, 1).any()
        assert (diagonal.real > 0).all()
        assert not diagonal.imag.any()
        scale = np.sqrt(a.diagonal(0, -2, -1).real.astype(np.float64))
        error = np.abs(lower @ lower.conj().mT - a) / scale[..., None] / scale[..., None, :]
        assert error.max(initial=0) <= (a.shape[-1] + 2) * np.finfo(a.dtype).eps

    return check


@pytest.fixture(scope="session")
def delay(cupy):
    """Keeps CuPy's current stream busy for about half a second."""
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin(long long n) { for (n += clock64(); clock64() < n;); }', "spin"
    )
    spin((1,), (1,), (0,))
    return lambda: spin((1,), (1,), (10**9,))


@pytest.fixture
def replan(monkeypatch):
    """Plans made from here on follow the test's patches, and are forgotten after it.

    Calling it forces a way to solve and a way to invert, or sets CHOL_SPECIALIZE.
    """
    from chol._gpu.backend import replay_of
    from chol._gpu.methods import crossovers

    def replan(solver=None, inverter=None, specialize=None):
        for name, way in {"solver": solver, "inverter": inverter}.items():
            if way:
                monkeypatch.setattr(crossovers, name, lambda *_, way=way, **__: way)
        if specialize:
            monkeypatch.setenv("CHOL_SPECIALIZE", specialize)
        replay_of.cache_clear()

    yield replan
    replay_of.cache_clear()


@pytest.fixture(scope="session")
def nvrtc():
    from chol.cuda import nvrtc

    return next(nvrtc.installed([13, 12]), None) or pytest.skip("NVRTC is not installed")
