"""The operations beside Cholesky, correct and wrong, for testing the checker. They need only NumPy."""

import functools

import numpy as np

from chol_conformance import target

WRONG = {}  # name -> (its operation, the check that must name the fault, a glob for the cases worth trying)


def dagger(a):
    return a.swapaxes(-1, -2).conj()


def copied(a):
    return np.array(a, a.dtype.newbyteorder("="), order="C")


def finite(a):
    if not np.isfinite(a).all():
        raise ValueError("the matrix holds NaN or Inf")
    return a


@target(operation="triangular-solve")
@np.errstate(all="ignore")
def triangular_solve(a, b, *, upper, left, adjoint, unit_diagonal):
    t, x = copied(dagger(a) if adjoint else a), copied(b)
    t, rows = (t, x) if left else (t.swapaxes(-1, -2), x.swapaxes(-1, -2))
    if (upper != adjoint) == left:
        t, rows = t[..., ::-1, ::-1], rows[..., ::-1, :]
    for i in range(t.shape[-1]):
        if not unit_diagonal:
            rows[..., i, :] /= t[..., i, i, None]
        rows[..., i + 1 :, :] -= t[..., i + 1 :, i, None] * rows[..., None, i, :]
    return x


@np.errstate(all="ignore")
def eliminate(a, choose=lambda column: abs(column).argmax(axis=1)):
    *batch, m, n = a.shape
    count, k = int(np.prod(batch)), min(m, n)
    packed, members = copied(a).reshape(count, m, n), np.arange(count)
    pivots, info = np.zeros((count, k), int), np.zeros(count, int)
    for j in range(k):
        pivots[:, j] = row = j + choose(packed[:, j:, j])
        packed[members, j], packed[members, row] = packed[members, row], packed[members, j]
        pivot = packed[:, j, j, None]
        info[(info == 0) & (pivot[:, 0] == 0)] = j + 1
        scale = np.where(abs(pivot) < 2.0**-100, 2.0**100, 1).astype(pivot.real.dtype)  # past the subnormals
        packed[:, j + 1 :, j] = packed[:, j + 1 :, j] * scale / np.where(pivot == 0, 1, pivot * scale)
        packed[:, j + 1 :, j + 1 :] -= packed[:, j + 1 :, j, None] * packed[:, None, j, j + 1 :]
    return packed.reshape(a.shape), pivots.reshape(*batch, k), info.reshape(batch)


@target(operation="lu")
def lu(a):
    return eliminate(a)


def signs(like, count):
    """Not LAPACK's choice, which the judge must not hold a target to."""
    return np.resize([-1, 1j, 1] if np.iscomplexobj(like) else [-1, 1], count).astype(like.dtype)


@target(operation="qr")
def qr(a):
    q, r = np.linalg.qr(finite(a))
    turn = signs(q, q.shape[-1])
    return q * turn, r * turn.conj()[:, None]


@target(operation="eigh")
def eigh(a, upper):
    w, v = np.linalg.eigh(finite(np.tril(dagger(a) if upper else a)))
    return w, v * signs(v, v.shape[-1])


@target(operation="svd")
def svd(a):
    u, s, vh = np.linalg.svd(finite(a), full_matrices=False)
    turn = signs(u, u.shape[-1])
    return [u * turn, s, vh * turn.conj()[:, None]]


@target(operation="cholesky-gradient")
def cholesky_gradient(a, cotangent, upper, halved=True, masked=True):
    factor = np.linalg.cholesky(finite(np.tril(dagger(a) if upper else a)))
    product = dagger(factor) @ (dagger(cotangent) if upper else cotangent)
    middle = np.tril(product) + dagger(np.tril(product, -1 if halved else 0)) if masked else product
    solve = functools.partial(triangular_solve, upper=False, unit_diagonal=False)
    return solve(factor, solve(factor, middle / 2, left=True, adjoint=True), left=False, adjoint=False)


CORRECT = {
    name: name.replace("-", "_")
    for name in ("triangular-solve", "lu", "qr", "eigh", "svd", "cholesky-gradient")
}


def wrong(operation, check, cases="general/*"):
    def register(function):
        WRONG[function.__name__] = operation, check, f"*:{cases}"
        return target(np.errstate(all="ignore")(function), operation=operation)

    return register


wrong_solve = functools.partial(wrong, "triangular-solve", cases="dense-factor/*")


@wrong_solve("accuracy")
def solve_transposes_without_conjugating(a, b, **ways):
    return triangular_solve(a.conj() if ways["adjoint"] else a, b, **ways)


@wrong_solve("accuracy")
def solve_reads_a_unit_diagonal(a, b, **ways):
    return triangular_solve(a, b, **ways | {"unit_diagonal": False})


@wrong_solve("unread-half")
def solve_masks_by_multiplying(a, b, **ways):
    return triangular_solve(a + 0 * a.swapaxes(-1, -2), b, **ways)


@wrong_solve("accuracy")
def solve_always_from_the_left(a, b, **ways):
    return triangular_solve(a, b, **ways | {"left": ways["left"] or a.shape == b.shape})


@wrong_solve("accuracy")
def solve_takes_the_diagonal_for_positive(a, b, **ways):
    return triangular_solve(np.where(np.eye(a.shape[-1], dtype=bool), abs(a), a), b, **ways)


@wrong_solve("accuracy", cases="ill-conditioned/*")
def solve_by_inverting(a, b, **ways):
    inverse = triangular_solve(a, np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape), **ways)
    return inverse @ b if ways["left"] else b @ inverse


@wrong_solve("missed-failure", cases="singular*")
def solve_skips_a_zero_pivot(a, b, **ways):
    return triangular_solve(np.where(np.eye(a.shape[-1], dtype=bool) & (a == 0), 1, a), b, **ways)


@wrong_solve("accuracy")
def solve_stops_at_256_sides(a, b, **ways):
    x = triangular_solve(a, b, **ways)
    x[..., 256:] = 0
    return x


@wrong_solve("input-changed")
def solve_overwrites_b(a, b, **ways):
    b[...] = triangular_solve(a, b, **ways)
    return b.copy()


@wrong_solve("aliased-result", cases="identity*")
def solve_returns_b_for_the_identity(a, b, **ways):
    return b if (a == np.eye(a.shape[-1])).all() else triangular_solve(a, b, **ways)


@wrong("lu", "pivoting")
def lu_does_not_pivot(a):
    return eliminate(a, lambda column: (column != 0).argmax(axis=1))


@wrong("lu", "pivoting", "general/n1/*")
def lu_counts_from_one(a):
    packed, pivots, info = lu(a)
    return packed, pivots + 1, info


@wrong("lu", "pivoting", "general/*/complex*")
def lu_pivots_by_the_real_part(a):
    return eliminate(a, lambda column: abs(column.real).argmax(axis=1))


@wrong("lu", "accuracy")
def lu_forgets_its_pivots(a):
    packed, pivots, info = lu(a)
    return packed, np.zeros_like(pivots) + np.arange(pivots.shape[-1]), info


@wrong("lu", "missed-failure", "nan-*")
def lu_drops_a_nan(a):
    return lu(np.nan_to_num(a))


@wrong("lu", "wrong-pivot", "zero-column*")
def lu_info_from_zero(a):
    packed, pivots, info = lu(a)
    return packed, pivots, info - (info > 1)


@wrong("lu", "false-failure", "near-underflow/*")
def lu_with_an_absolute_threshold(a):
    packed, pivots, info = lu(a)
    return packed, pivots, info + (abs(packed[..., 0, 0]) < 1e-20)


@wrong("lu", "dtype")
def lu_pivots_as_floats(a):
    packed, pivots, _ = lu(a)
    return packed, pivots.astype(float)


@wrong("qr", "orthogonality", "condition-500/*")
def qr_by_the_normal_equations(a):
    if a.shape[-2] < a.shape[-1]:
        return qr(a)
    r = np.linalg.cholesky(dagger(a) @ a, upper=True)
    return dagger(np.linalg.solve(dagger(r), dagger(a))), r


@wrong("qr", "other-triangle")
def qr_leaves_dust_below_the_diagonal(a):
    q, _ = qr(a)
    return q, dagger(q) @ a


@wrong("qr", "shape")
def qr_is_complete(a):
    return np.linalg.qr(a, "complete")


@wrong("qr", "accuracy")
def qr_turns_r_and_not_q(a):
    return np.linalg.qr(a)[0], qr(a)[1]


@wrong("qr", "non-finite", "near-overflow/*")
def qr_squares_overflow(a):
    q, r = qr(a)
    return q * (1 + 0 * (abs(a) ** 2).sum(axis=(-2, -1), keepdims=True)), r


@wrong("eigh", "order")
def eigh_descends(a, upper):
    w, v = eigh(a, upper)
    return w[..., ::-1], v[..., ::-1]


@wrong("eigh", "accuracy", "general/*/complex*/upper/*")
def eigh_upper_not_conjugated(a, upper):
    return eigh(a.conj() if upper else a, upper)


@wrong("eigh", "unread-half")
def eigh_averages_both_halves(a, upper):
    return eigh(a * 0.5 + dagger(a) * 0.5, upper)


@wrong("eigh", "orthogonality")
def eigh_scales_vectors_and_values(a, upper):
    w, v = eigh(a, upper)
    return w / 4, v * 2


@wrong("eigh", "dtype", "general/*/complex*")
def eigh_values_are_complex(a, upper):
    w, v = eigh(a, upper)
    return w.astype(v.dtype), v


@wrong("eigh", "neighbours", "nan-*/b3/*")
def eigh_scales_the_batch_as_one(a, upper):
    w, v = eigh(np.nan_to_num(a), upper)
    return w + 0 * (np.triu(a) if upper else np.tril(a)).real.sum(), v


@wrong("svd", "order")
def svd_ascends(a):
    u, s, vh = svd(a)
    return u[..., ::-1], s[..., ::-1], vh[..., ::-1, :]


@wrong("svd", "order")
def svd_leaves_a_sign_in_s(a):
    u, s, vh = svd(a)
    u[..., -1] *= -1
    s[..., -1] *= -1
    return u, s, vh


@wrong("svd", "accuracy", "general/*/complex*")
def svd_v_not_conjugated(a):
    u, s, vh = svd(a)
    return u, s, vh.conj()


@wrong("svd", "orthogonality", "rank-deficient/*")
def svd_leaves_the_null_space_empty(a):
    u, s, vh = svd(a)
    return u * (s > 8 * np.finfo(s.dtype).eps * s[..., :1])[..., None, :], s, vh


@wrong("svd", "accuracy", "condition-max/*")
def svd_takes_small_for_zero(a):
    u, s, vh = svd(a)
    return u, s * (s > 1e-8 * s[..., :1]), vh


@wrong("svd", "exception", "general/n*x*")
def svd_refuses_wide_matrices(a):
    if a.shape[-2] < a.shape[-1]:
        raise ValueError("m < n")
    return svd(a)


wrong_gradient = functools.partial(wrong, "cholesky-gradient", cases="integer-factor/*")


@wrong_gradient("accuracy")
def gradient_counts_the_diagonal_twice(a, cotangent, upper):
    return cholesky_gradient(a, cotangent, upper, halved=False)


@wrong_gradient("accuracy")
def gradient_uses_the_whole_cotangent(a, cotangent, upper):
    return cholesky_gradient(a, cotangent, upper, masked=False)


@wrong_gradient("accuracy")
def gradient_is_folded_into_one_triangle(a, cotangent, upper):
    gradient = cholesky_gradient(a, cotangent, upper)
    return np.tril(gradient) + np.tril(gradient, -1)


@wrong_gradient("accuracy")
def gradient_has_the_other_complex_convention(a, cotangent, upper):
    return cholesky_gradient(a, cotangent.conj(), upper).conj()


@wrong_gradient("accuracy", cases="condition-2/*/float32/*")
def gradient_multiplies_in_tf32(a, cotangent, upper):
    rounded = (copied(cotangent).view(np.uint32) + 0x1000 & 0xFFFFE000).view(np.float32)
    return cholesky_gradient(a, rounded, upper)


@wrong_gradient("missed-failure", cases="negative-pivot*")
def gradient_of_a_failure_is_zero(a, cotangent, upper):
    try:
        return cholesky_gradient(a, cotangent, upper)
    except np.linalg.LinAlgError:
        return np.zeros_like(a)
