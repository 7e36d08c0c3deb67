"""Choleskys for testing the checker: correct ones in several styles, and wrong ones. They need only NumPy."""

import functools
import itertools
import os
import time

import numpy as np

import chol_conformance

WRONG = {}  # name -> (the check that must name the fault, a glob for the cases that are worth trying)


def adjoint(a):
    return a.swapaxes(-1, -2).conj()


def diagonal(a):
    return np.einsum("...ii->...i", a)


def positive(pivot):
    return pivot > 0


def left_looking(a, good=positive):
    """Each of these overwrites one lower triangle with its factor, and returns info."""
    for j in range(len(a)):
        a[j:, j] -= a[j:, :j] @ a[j, :j].conj()
        if not good(a[j, j].real):
            return j + 1
        a[j, j] = root = np.sqrt(a[j, j].real)
        a[j + 1 :, j] /= root
    return 0


def right_looking(a, rounded=lambda column: column):
    for j in range(len(a)):
        if not a[j, j].real > 0:
            return j + 1
        a[j, j] = root = np.sqrt(a[j, j].real)
        a[j + 1 :, j] /= root
        column = rounded(a[j + 1 :, j].copy())
        a[j + 1 :, j + 1 :] -= np.outer(column, column.conj())
    return 0


def by_reciprocal_root(a):
    """The reciprocal is one unit too large in the last place, as hardware's may be."""
    for j in range(len(a)):
        column = a[j:, j] - a[j:, :j] @ a[j, :j].conj()
        if not (pivot := column[0].real) > 0:
            return j + 1
        column[0] = pivot
        a[j:, j] = column * np.nextafter(1 / np.sqrt(pivot), np.inf, dtype=pivot.dtype)
    return 0


def in_blocks(a, width=16, transpose=adjoint, offset=lambda start: start):
    for start in range(0, len(a), width):
        block, below = slice(start, start + width), slice(start + width, None)
        if info := left_looking(a[block, block]):
            return offset(start) + info
        panel, head = a[below, block], a[block, block]
        for j in range(panel.shape[1]):
            panel[:, j] = (panel[:, j] - panel[:, :j] @ head[j, :j].conj()) / head[j, j].real
        a[below, below] -= panel @ transpose(panel)
    return 0


def apply(kernel, a, upper, **options):
    work = np.array(np.tril(adjoint(a) if upper else a), a.dtype.newbyteorder("="), order="C")
    info = np.zeros(a.shape[:-2], np.int32)
    with np.errstate(all="ignore"):
        for member in np.ndindex(a.shape[:-2]):
            info[member] = kernel(work[member], **options)
    return adjoint(np.tril(work)) if upper else np.tril(work), info


def left(a, upper):
    return apply(left_looking, a, upper)


def right(a, upper):
    return apply(right_looking, a, upper)


def reciprocal(a, upper):
    return apply(by_reciprocal_root, a, upper)


def blocked(a, upper):
    return apply(in_blocks, a, upper)


def keyword_only(a, *, upper=False):
    return left(a, upper)


def raising(a, upper):
    factor, info = left(a, upper)
    if info.any():
        raise np.linalg.LinAlgError("not positive definite")
    return factor


@chol_conformance.target(failure="nan")
def nan_filling(a, upper):
    factor, info = left(a, upper)
    factor[info != 0] = np.nan
    return factor


@chol_conformance.target(zeroes_other_triangle=False)
def leaving_the_other_half(a, upper):
    factor, info = left(a, upper)
    lower = np.tri(a.shape[-1], dtype=bool)
    return np.where(lower.T if upper else lower, factor, a), info


def strict_factor(a, upper, out=None):
    factor, info = apply(left_looking, a, upper, good=lambda pivot: 0 < pivot < np.inf)
    rows, columns = np.indices(a.shape[-2:])[:: -1 if upper else 1]
    factor[(rows >= columns) & (rows + 1 >= info[..., None, None]) & (info[..., None, None] > 0)] = np.nan
    if out is not None:
        out[...] = factor
    return factor, info


def solve(factor, b, upper):
    if b.ndim == 1:
        return solve(factor, b[:, None], upper)[..., 0]
    lower = np.tril(adjoint(factor) if upper else factor)
    shape = (*np.broadcast_shapes(factor.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    x = np.array(np.broadcast_to(b, shape), b.dtype.newbyteorder("="))
    with np.errstate(all="ignore"):
        for i in range(x.shape[-2]):
            x[..., i, :] -= (lower[..., i, None, :i] @ x[..., :i, :])[..., 0, :]
            x[..., i, :] /= lower[..., i, i, None]
        for i in reversed(range(x.shape[-2])):
            x[..., i, :] -= (lower[..., None, i + 1 :, i].conj() @ x[..., i + 1 :, :])[..., 0, :]
            x[..., i, :] /= lower[..., i, i, None]
    return x


def inverse(factor, upper):
    return solve(factor, np.broadcast_to(np.eye(factor.shape[-1], dtype=factor.dtype), factor.shape), upper)


def strictly(function=strict_factor, solve=solve, inverse=inverse):
    """Declare every promise that a contract can hold."""
    return chol_conformance.target(
        function,
        solve=solve,
        inverse=inverse,
        scenarios=["in-place", "overlap", "threads"],
        failure="info",
        non_finite="fails",
        ignores_imaginary_diagonal=True,
        fills_failure_with_nan=True,
    )


strict = strictly()
CORRECT = (
    "left",
    "right",
    "reciprocal",
    "blocked",
    "keyword_only",
    "raising",
    "nan_filling",
    "leaving_the_other_half",
    "strict",
)


def wrong(check, cases="*"):
    def register(function):
        WRONG[function.__name__] = check, cases
        return function

    return register


def edits(edit):
    """Make a wrong Cholesky from a function that spoils the right `factor` and `info` in place."""

    @functools.wraps(edit, assigned=("__name__",))
    def function(a, upper):
        factor, info = left(a, upper)
        if factor.size:
            with np.errstate(all="ignore"):
                edit(a, upper, factor, info)
        return factor, info

    del function.__wrapped__
    return function


def tf32(a):
    if a.real.dtype != np.float32:
        return a
    return ((np.ascontiguousarray(a).view(np.uint32) + 0x1000) & 0xFFFFE000).view(a.dtype)


# Faults that real libraries have shipped.


@wrong("unread-half", "wishart/*/b*/upper/*")
def wrong_half_in_batches(a, upper):
    return left(adjoint(a) if upper and a.ndim > 2 else a, upper)


@wrong("accuracy", "*/complex*/upper/*")
def upper_not_conjugated(a, upper):
    factor, info = left(a, upper)
    return factor.conj() if upper else factor, info


@wrong("other-triangle", "wishart/*/upper/*")
def upper_applied_to_the_input_only(a, upper):
    return left(adjoint(a) if upper else a, False)


@wrong("accuracy", "wishart/n17/*/complex*")
def blocked_update_not_conjugated(a, upper):
    return apply(in_blocks, a, upper, transpose=np.transpose)


@wrong("other-triangle")
def other_triangle_not_cleared(a, upper):
    return leaving_the_other_half(a, upper)


@wrong("missed-failure", "*nan*")
def nan_pivot_passes(a, upper):
    return apply(left_looking, a, upper, good=lambda pivot: not pivot <= 0)


@wrong("missed-failure", "*/b1/*")
@edits
def batch_of_one_loses_info(a, upper, factor, info):
    if info.shape == (1,):
        info[0] = 0


@wrong("missed-failure", "*@*")
def failure_looks_plausible(a, upper):
    return np.nan_to_num(left(a, upper)[0])


@wrong("missed-failure", "*@*/complex64/*")
@chol_conformance.target(failure="nan")
def failure_marker_depends_on_dtype(a, upper):
    factor, info = left(a, upper)
    factor[info != 0] = 0 if a.dtype.name == "complex64" else np.nan
    return factor


@wrong("accuracy", "*/n2/b524281/*")
def grid_limit(a, upper):
    factor = np.linalg.cholesky(a, upper=upper)
    factor[524_280:] = np.eye(a.shape[-1])
    return factor


@wrong("accuracy", "wishart/n8/b1031/*")
def index_wraps_at_16_bits(a, upper):
    flat = np.ascontiguousarray(a).reshape(-1)
    return left(flat[np.arange(flat.size).astype(np.uint16)].reshape(a.shape), upper)


@wrong("out-of-bounds", "wishart/*/c")
@edits
def writes_past_the_end(a, upper, factor, info):
    if a.flags.c_contiguous and a.flags.writeable:
        np.lib.stride_tricks.as_strided(a, (a.size + 1,), (a.itemsize,))[-1] = 0


@wrong("accuracy", "wishart/*/b1031/*")
@edits
def one_member_in_a_thousand(a, upper, factor, info):
    if info.shape == (1031,):
        factor[977] *= 1 + 50 * np.finfo(factor.dtype).eps


@wrong("accuracy", "wishart/n25[67]/*/float32/*")
def tf32_updates_in_large_matrices(a, upper):
    return apply(right_looking, a, upper, rounded=tf32) if a.shape[-1] >= 256 else left(a, upper)


@wrong("input-changed", "wishart/*/single/*/fortran")
@edits
def overwrites_fortran_input(a, upper, factor, info):
    if a.flags.f_contiguous and not a.flags.c_contiguous:
        a[...] = factor


def solve_by_columns(factor, b, upper):
    turned = np.ascontiguousarray(b).reshape(*b.shape[:-2], *b.shape[:-3:-1]).swapaxes(-1, -2)
    return solve(factor, turned if b.ndim > 2 else b, upper)


right_hand_sides_transposed = strictly(solve=solve_by_columns)
WRONG["right_hand_sides_transposed"] = "accuracy", "solve*"


@wrong("false-failure", "wishart/*/overlap")
@strictly
def output_clobbers_input(a, upper, out=None):
    if out is not None and out is not a:
        out[...] = 0
    return strict_factor(a, upper, out)


SHARED = {}


@wrong("accuracy", "wishart/*/threads")
@strictly
def workspace_shared_between_threads(a, upper, out=None):
    SHARED["a"] = a
    time.sleep(0.005)
    return strict_factor(SHARED["a"], upper, out)


def dies_on_empty_input(a, upper):
    return left(a, upper) if a.size else os.abort()


def reads_past_the_end(a, upper):
    np.lib.stride_tricks.as_strided(a[(-1,) * (a.ndim - 1)], (a.shape[-1] + 1,)).copy()
    return left(a, upper)


def hangs(a, upper):
    time.sleep(3600)


# Subtler ones.


@wrong("accuracy")
def returns_its_input(a, upper):
    return np.triu(a) if upper else np.tril(a)


@wrong("diagonal", "wishart/*")
@edits
def last_sign_flipped(a, upper, factor, info):
    factor[..., -1, -1] *= -1


@wrong("diagonal", "wishart/*/complex*")
@edits
def imaginary_dust_on_the_diagonal(a, upper, factor, info):
    if np.iscomplexobj(factor):
        diagonal(factor.imag)[...] = 1e-30


@wrong("other-triangle", "wishart/*/lower/*")
@edits
def subnormal_in_the_corner(a, upper, factor, info):
    factor[..., 0, -1] += np.finfo(factor.dtype).smallest_subnormal


@wrong("non-finite", "near-overflow/*")
@edits
def squares_overflow(a, upper, factor, info):
    factor += 0 * (diagonal(a) * diagonal(a))[..., None]


@wrong("non-finite", "largest-diagonal/*")
def doubling_overflows(a, upper):
    with np.errstate(all="ignore"):
        factor, info = left((a + a) * 0.5, upper)
        return factor, info * ~np.isinf(a + a).any()


@wrong("unread-half", "wishart/*/lower/*")
def masks_by_multiplying(a, upper):
    mask = np.tri(a.shape[-1], dtype=a.dtype)
    factor, info = left(a, upper)
    return factor + 0 * a * (mask if upper else mask.T), info


@wrong("unread-half", "wishart/*")
def averages_both_halves(a, upper):
    return left(a * 0.5 + adjoint(a) * 0.5, upper)


@wrong("unread-half", "wishart/*")
def refuses_nan_anywhere(a, upper):
    return left(np.asarray_chkfinite(a), upper)


@wrong("accuracy", "*/float64/*")
def double_in_single_precision(a, upper):
    with np.errstate(all="ignore"):
        factor, info = left(a.astype(np.complex64 if np.iscomplexobj(a) else np.float32), upper)
    return factor.astype(a.dtype), info


@wrong("dtype")
def widens(a, upper):
    return left(a.astype(np.promote_types(a.dtype, float)), upper)


@wrong("shape", "*/b1/*")
def squeezes(a, upper):
    return left(a[0] if a.shape[:-2] == (1,) else a, upper)[0]


@wrong("info-form", "*/b2x3/*")
def flattens_info(a, upper):
    factor, info = left(a, upper)
    return factor, info.ravel()


@wrong("exception", "*/read-only")
def needs_writeable_input(a, upper):
    a[...] = a
    return left(a, upper)


@wrong("exception", "negative-pivot@*")
def fails_with_another_error(a, upper):
    factor, info = left(a, upper)
    if info.any():
        raise ZeroDivisionError("bad pivot")
    return factor


@wrong("accuracy", "near-underflow/*")
def adds_tiny_jitter(a, upper):
    return left(a + 1e-25 * np.eye(a.shape[-1], dtype=a.dtype), upper)


@wrong("false-failure", "near-underflow/*")
def absolute_threshold(a, upper):
    return apply(left_looking, a, upper, good=lambda pivot: pivot > 1e-25)


@wrong("false-failure", "condition-max/*")
def relative_threshold(a, upper):
    return apply(left_looking, a, upper, good=lambda pivot: pivot > 1000 * np.finfo(a.dtype).eps)


@wrong("missed-failure", "zero-row@*")
def zero_pivot_passes(a, upper):
    return raising_only_if(lambda pivot: pivot < 0, a, upper)


@wrong("missed-failure", "barely-*")
def forgives_small_negative_pivots(a, upper):
    return raising_only_if(lambda pivot: pivot == 0 or not pivot > -0.01, a, upper)


def raising_only_if(bad, a, upper):
    factor, info = apply(left_looking, a, upper, good=lambda pivot: not bad(pivot))
    if info.any():
        raise np.linalg.LinAlgError("not positive definite")
    return factor


@wrong("missed-failure", "*@64/n64/single/*/lower/*")
@edits
def misses_the_end_of_a_block(a, upper, factor, info):
    info[(info == 64) & (a.shape[-1] == 64)] = 0


@wrong("wrong-pivot", "*@*")
@edits
def info_from_zero(a, upper, factor, info):
    info -= info > 1


@wrong("wrong-pivot", "*@65/*")
def info_within_its_block(a, upper):
    return apply(in_blocks, a, upper, width=64, offset=lambda start: 0)


@wrong("wrong-pivot", "two-*")
@edits
def scans_the_diagonal_first(a, upper, factor, info):
    bad = diagonal(a).real <= 0
    info[...] = np.where(bad.any(axis=-1), bad.argmax(axis=-1) + 1, info)


@wrong("missed-failure", "several-bad/*")
@edits
def reports_only_the_first_bad_member(a, upper, factor, info):
    info.reshape(-1)[np.flatnonzero(info)[1:]] = 0


@wrong("neighbours", "*@*/b*")
@edits
def stops_at_the_first_bad_member(a, upper, factor, info):
    failed = (info != 0).reshape(-1)
    factor[((failed.cumsum() > 0) & ~failed).reshape(info.shape)] *= 2


@wrong("leading-block", "*@*")
@edits
def wipes_a_failed_member(a, upper, factor, info):
    factor[info != 0] = 0


@wrong("diagonal", "semidefinite@*")
@edits
def accepts_a_singular_matrix(a, upper, factor, info):
    last = factor[..., -1, -1]
    singular = (info == a.shape[-1]) & (abs(last) < 1e-5)
    last[singular], info[singular] = 0, 0


CALLS = itertools.count()


@wrong("repeatability", "wishart/*")
@edits
def last_bit_varies(a, upper, factor, info):
    if next(CALLS) % 2:
        factor[..., -1, -1] = np.nextafter(factor[..., -1, -1].real, np.inf)


@wrong("accuracy", "wishart/*/reversed-columns")
def drops_the_sign_of_a_stride(a, upper):
    factor, _ = left(a[..., ::-1, ::-1] if a.strides[-1] < 0 else a, upper)
    return factor


@wrong("missed-failure", "inf-pivot@*")
@strictly
def infinite_pivot_passes(a, upper, out=None):
    return left(a, upper) if np.isinf(diagonal(a)).any() else strict_factor(a, upper, out)


@wrong("failure-fill", "*@*")
@strictly
def leaves_scraps_after_a_failure(a, upper, out=None):
    return left(a, upper)


@wrong("imaginary-diagonal", "wishart/*/complex*")
@strictly
def reads_the_imaginary_diagonal(a, upper, out=None):
    a = a.copy()
    diagonal(a)[...] += abs(diagonal(a).imag)
    return strict_factor(a, upper, out)


@wrong("false-failure", "smallest-diagonal/*")
def threshold_just_above_underflow(a, upper):
    return apply(left_looking, a, upper, good=lambda pivot: pivot > 8 * np.finfo(a.dtype).smallest_normal)


@wrong("accuracy", "near-identity/*")
def shortcut_for_the_identity(a, upper):
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    return left(np.broadcast_to(identity, a.shape) if np.allclose(a, identity) else a, upper)


@wrong("accuracy", "sparse/*")
@edits
def no_fill_in(a, upper, factor, info):
    factor[a == 0] = 0


@wrong("false-failure", "mixed-scales/*")
def one_threshold_for_the_batch(a, upper):
    least = 1e-50 * float(abs(diagonal(a)).max())
    return apply(left_looking, a, upper, good=lambda pivot: float(pivot) > least)


@wrong("wrong-pivot", "all-bad/*")
@edits
def stops_once_every_member_has_failed(a, upper, factor, info):
    if info.all():
        info[...] = info.max()


@wrong("missed-failure", "several-bad/*/fortran")
@edits
def info_in_memory_order(a, upper, factor, info):
    info[...] = info.reshape(-1).reshape(info.shape, order="F" if a.flags.f_contiguous else "C")


@wrong("missed-failure", "tiny-negative-pivot@*")
def absolute_tolerance_below_zero(a, upper):
    return raising_only_if(lambda pivot: pivot == 0 or not pivot > -1e-20, a, upper)


@wrong("missed-failure", "negative-inf-pivot@*")
def any_infinite_pivot_passes(a, upper):
    return apply(left_looking, a, upper, good=lambda pivot: pivot > 0 or np.isinf(pivot))


@wrong("dtype", "partly-real/*")
def real_if_close(a, upper):
    return left(a.real if a.shape[-1] > 2 and a[..., 1, 0].all() and not a.imag.any() else a, upper)


@wrong("accuracy", "partly-real/*")
@edits
def bandwidth_from_the_first_column(a, upper, factor, info):
    rows, columns = np.indices(a.shape[-2:])
    width = np.where(a[..., 0] != 0, rows[:, 0], 1).max(axis=-1)
    factor[abs(rows - columns) > width[..., None, None]] = 0


@wrong("accuracy", "correlation/*")
@edits
def members_told_apart_by_their_diagonals(a, upper, factor, info):
    if a.ndim == 3 and (diagonal(a) == diagonal(a[0])).all():
        factor[...] = factor[0]


@wrong("shape", "*/b3x1/*")
def squeezes_the_last_batch_axis(a, upper):
    return left(a[..., 0, :, :] if a.ndim > 3 and a.shape[-3] == 1 else a, upper)[0]


@wrong("accuracy", "*/b3x2x2/*")
@edits
def two_of_three_batch_axes_exchanged(a, upper, factor, info):
    if a.ndim > 4:
        factor[...] = factor.swapaxes(0, 1).reshape(a.shape)


@wrong("accuracy", "wishart/*/broadcast-inner")
def any_zero_stride_means_one_matrix(a, upper):
    return left(np.broadcast_to(a[(0,) * (a.ndim - 2)], a.shape) if 0 in a.strides else a, upper)


@wrong("false-failure", "wishart/*/sliced-batch")
def merges_batch_axes_whose_strides_descend(a, upper):
    if a.ndim == 4 and a.strides[0] > a.strides[1] > 0:
        a = np.lib.stride_tricks.as_strided(a, a.shape, (a.strides[1] * a.shape[1], *a.strides[1:]))
    return left(a, upper)


OUTPUTS = {}
LAST = [None, None]


@wrong("accuracy", "wishart/*/c")
def reuses_its_output(a, upper):
    factor, info = left(a, upper)
    output = OUTPUTS.setdefault((a.shape, a.dtype), factor)
    output[...] = factor
    return output, info


@wrong("accuracy", "wishart/*/c")
def remembers_the_last_array(a, upper):
    if LAST[0] is not a:
        LAST[:] = a, left(a, upper)
    return LAST[1]


@wrong("aliased-result", "*identity*")
def returns_the_identity_itself(a, upper):
    factor, info = left(a, upper)
    return a if a.size and (a == np.eye(a.shape[-1])).all() else factor, info


BY_DIAGONAL = {}


@wrong("accuracy", "after-twin/*")
def remembers_by_the_diagonal(a, upper):
    factor, info = BY_DIAGONAL.setdefault((a.shape, upper, diagonal(a).tobytes()), left(a, upper))
    return factor.copy(), info


BY_ADDRESS = {}


@wrong("accuracy", "after-twin/*")
def remembers_by_address_and_diagonal(a, upper):
    key = a.ctypes.data, a.shape, upper, diagonal(a).tobytes()
    _, (factor, info) = BY_ADDRESS.setdefault(key, (a, left(a, upper)))  # holding `a` keeps its address taken
    return factor.copy(), info


@wrong("accuracy", "stray-band/*")
@edits
def band_read_from_the_first_column(a, upper, factor, info):
    if a.shape[-1] > 2 and not (a[..., 0, 2:] if upper else a[..., 2:, 0]).any():
        factor[...] = np.tril(np.triu(factor, -1), 1)


@wrong("missed-failure", "overflowing-row@*")
def checks_the_input_and_not_the_pivots(a, upper):
    if not np.isfinite(np.triu(a) if upper else np.tril(a)).all():
        return left(a, upper)
    return apply(left_looking, a, upper, good=lambda pivot: not pivot <= 0)


@wrong("missed-failure", "negative-zero*")
def negative_zero_passes(a, upper):
    return raising_only_if(lambda pivot: not (pivot > 0 or (pivot == 0 and np.signbit(pivot))), a, upper)


COMPILED = set()


@wrong("false-failure", "wishart/*/byte-swapped")
def converts_only_while_compiling(a, upper):
    if a.dtype.isnative:
        COMPILED.add(a.shape)
    return left(a.view(a.dtype.newbyteorder("=")) if a.shape in COMPILED else a, upper)


def summing_in_a_short_register(a):
    """A sum of many terms is cut short at each step, and not rounded."""
    for j in range(len(a)):
        sums = np.zeros(len(a) - j, a.dtype)
        for k in range(j):
            sums = ((sums + a[j:, k] * a[j, k]).view(np.uint32) & 0xFFFFFFF8).view(a.dtype)
        a[j:, j] -= sums
        a[j:, j] /= np.sqrt(a[j, j])
    return 0


@wrong("accuracy", "equicorrelated/*/float32/*")
def long_sums_drift(a, upper):
    return apply(summing_in_a_short_register, a, upper) if a.dtype == np.float32 else left(a, upper)


NEED_FULL = {"grid_limit"}


def wrong_system(name, check, cases, **operations):
    globals()[name] = strictly(**operations)
    WRONG[name] = check, cases


wrong_system("solve_ignores_upper", "accuracy", "solve*", solve=lambda f, b, upper: solve(f, b, False))
wrong_system(
    "solve_not_conjugated", "accuracy", "solve*", solve=lambda f, b, upper: solve(f.conj(), b, upper)
)
wrong_system(
    "solve_by_inverting", "accuracy", "solve*:graded*", solve=lambda f, b, upper: inverse(f, upper) @ b
)
wrong_system("half_an_inverse", "accuracy", "inverse*", inverse=lambda f, upper: np.tril(inverse(f, upper)))
wrong_system(
    "inverse_in_tf32", "accuracy", "inverse:dense*/n12?/*", inverse=lambda f, upper: tf32(inverse(f, upper))
)
wrong_system(
    "solve_guards_its_divisions",
    "accuracy",
    "solve*:tiny*",
    solve=lambda f, b, upper: solve(f + 1e-30 * np.eye(f.shape[-1], dtype=f.dtype), b, upper),
)
wrong_system(
    "solve_scales_by_a_zero_norm",
    "non-finite",
    "solve*:sparse*",
    solve=lambda f, b, upper: np.where(b.any(axis=-2, keepdims=True), solve(f, b, upper), np.nan),
)
wrong_system(
    "solve_transposes_a_square_b",
    "accuracy",
    "solve17:*",
    solve=lambda f, b, upper: solve(f, b.swapaxes(-1, -2) if b.shape == f.shape else b, upper),
)
wrong_system(
    "inverse_drops_small_entries",
    "accuracy",
    "inverse:huge*",
    inverse=lambda f, upper: (x := inverse(f, upper)) * (abs(x) > 1e-18),
)
wrong_system(
    "solve_hides_a_failure",
    "failure-fill",
    "solve*:failed*",
    solve=lambda f, b, upper: np.nan_to_num(solve(f, b, upper)),
)


def matrix_of(factor, upper):
    lower = np.tril(adjoint(factor) if upper else factor)
    return lower @ adjoint(lower)


def first_sides_only(count):
    def truncated(factor, b, upper):
        x = solve(factor, b, upper)
        x[..., count:] = b[..., count:]
        return x

    return truncated


def solve_skipping_zeros(factor, b, upper):
    factor = factor.copy()
    diagonal(factor)[diagonal(factor) == 0] = 1
    return solve(factor, b, upper)


def solve_guessing_vectors(factor, b, upper):
    if b.ndim == 2 and b.shape == factor.shape[:-1]:
        return solve(factor, b[..., None], upper)[..., 0]
    return solve(factor, b, upper)


def solve_without_broadcasting(factor, b, upper):
    if factor.shape[:-1] != b.shape[:-1]:
        raise ValueError("the shapes do not agree")
    return solve(factor, b, upper)


not_broadcasting = strictly(solve=solve_without_broadcasting)
wrong_system(
    "inverse_by_pinv",
    "accuracy",
    "inverse:two-scales*",
    inverse=lambda f, upper: np.linalg.pinv(matrix_of(f, upper)),
)
wrong_system(
    "solve_by_least_squares",
    "accuracy",
    "solve*:two-scales/*/single/*",
    solve=lambda f, b, upper: np.linalg.lstsq(matrix_of(f, upper), b)[0],
)
wrong_system(
    "large_solve_in_tf32",
    "accuracy",
    "solve*/n5??/*/float32/*",
    solve=lambda f, b, upper: solve(tf32(f) if f.shape[-1] > 512 else f, b, upper),
)
wrong_system("solve_skips_a_zero_pivot", "missed-failure", "solve*:singular*", solve=solve_skipping_zeros)
wrong_system("solve_stops_at_64_sides", "accuracy", "solve*:dense*", solve=first_sides_only(64))
wrong_system("solve_stops_at_the_grid_limit", "accuracy", "solve524*", solve=first_sides_only(524_280))
wrong_system("solve_takes_a_square_b_for_vectors", "shape", "solve*+one-side:*", solve=solve_guessing_vectors)
