// The `simd` method: the textbook algorithms, on as many matrices at once as a vector has lanes.
//
// A group of members is interleaved into scratch memory that stays in the cache, worked on there, and written back
// as ordinary matrices. The file that includes this one has defined, for its instruction set:
//
//   Floats, Doubles               the vectors
//   root, plus_product, minus_product
//   zip_low, zip_high             interleave two vectors within each 16 bytes
//   load_chunks, store_chunks     16 bytes at `offset` of members 0, step, 2 step...
//
// Everything has internal linkage, so that the linker cannot pick another instruction set's copy.
#pragma once

#include "interleave.h"
#include "rows.h"
#include "tiles.h"

namespace chol {
namespace {

constexpr Index COLUMNS = 24;  // right-hand sides solved at a time

// Members of these sizes, in bytes, are fetched ahead. The processor foresees smaller ones by itself, and a solve
// has too little arithmetic to hide the fetching of a large factor's unread half.
constexpr Index LEAST_FETCHED = 128, MOST_FETCHED_TO_SOLVE = 5000;

template <class E>
INLINED Route square(const Stack &stack, Index n, Part part) {
    return route<E>(0, n, n, stack.row_stride, stack.column_stride, part);
}

// Some right-hand sides, each of which is a row in scratch memory.
template <class E>
INLINED Route sides(const Stack &stack, Index first, Index count, Index n) {
    return route<E>(first * stack.column_stride, count, n, stack.column_stride, stack.row_stride, WHOLE);
}

// The bytes to fetch ahead for each entry computed, so that a group's `entries` fetch all of the next input.
template <class E>
INLINED Index pace(const Job &job, Index entries) {
    const bool adjacent = job.a.stride[0] == job.n * job.n * E::BYTES;
    return adjacent && job.a.stride[0] >= LEAST_FETCHED ? E::LANES * job.a.stride[0] / entries + 1 : 0;
}

INLINED std::uintptr_t after(const char *member, Index bytes) {
    return reinterpret_cast<std::uintptr_t>(member) + bytes;
}

// For each lane, 0 or the 1-based position of the first diagonal entry that is not finite and positive.
template <class E>
INLINED bool find_failures(Matrix<E> l, Index n, std::int32_t (&info)[E::LANES]) {
    constexpr auto INFINITE = std::numeric_limits<typename E::Real>::infinity();
    auto sound = typename E::Vector{} == 0;
    auto position = -sound;
    for (Index j = 0; j < n; ++j) {
        sound &= (l(j, j).part[0] > 0) & (l(j, j).part[0] < INFINITE);
        position -= sound;
    }
    position &= ~sound;
    std::int32_t any = 0;
    UNROLLED for (int lane = 0; lane < E::LANES; ++lane) any |= info[lane] = std::int32_t(position[lane]);
    return any;
}

template <class E>
void fill_failures(const Job &job, const Group<E> &results, const std::int32_t (&info)[E::LANES]) {
    for (int lane = 0; lane < E::LANES; ++lane) {
        if (info[lane]) fill_nan<typename E::Real>(results.member[lane], job.n * job.columns * E::BYTES);
    }
}

template <class E>
INLINED void conjugate_rows(Matrix<E> y, Index rows, Index n) {
    for (Index i = 0; E::COMPLEX && i < rows; ++i) {
        for (Index j = 0; j < n; ++j) conjugate(y(i, j));
    }
}

template <class E>
void run_factor(const Job &job, Index begin, Index end, void *scratch) {
    const Index n = job.n, bytes = n * n * E::BYTES, rate = pace<E>(job, n * (n + 1) / 2);
    const Matrix<E> l = {static_cast<E *>(scratch), row_step(n)};
    const Route in = square<E>(job.a, n, LOWER), out = square<E>(job.result, n, LOWER);
    for (Index first = begin; first < end; first += E::LANES) {
        const Index members = lesser(E::LANES, end - first);
        const Group<E> inputs = group_at<E>(job.a, first, end), results = group_at<E>(job.result, first, end);
        Lookahead ahead = {after(inputs.member[0], E::LANES * bytes), after(results.member[0], 0), rate,
                           n > 1 ? members * bytes : 0};
        move<IN>(inputs, in, l);  // before any clearing, since the result may be the input
        factor(l, n, ahead);
        // A chunk that crosses the diagonal must carry zeros.
        for (Index band = 1; band < E::PER_CHUNK; ++band) {
            for (Index i = 0; i + band < n; ++i) assign(l(i, i + band), zero<E>());
        }
        ahead.finish_clearing();
        move<OUT>(results, out, l);

        std::int32_t info[E::LANES];
        const bool failed = find_failures(l, n, info);
        if (members == E::LANES && !failed) {
            std::memset(job.info + first, 0, sizeof info);
            continue;
        }
        for (Index lane = 0; lane < members; ++lane) {
            if ((job.info[first + lane] = info[lane])) mark_failure<typename E::Real>(job, first + lane, E::BYTES);
        }
    }
}

// Back substitution is forward substitution with the unknowns in reverse order.
template <class E>
void run_solve(const Job &job, Index begin, Index end, void *scratch) {
    const Index n = job.n, step = row_step(n), bytes = n * n * E::BYTES;
    const Matrix<E> l = {static_cast<E *>(scratch), step}, y = l.from(n, 0);
    const Matrix<E, ANTITRANSPOSED> l_reversed = {&l(n - 1, n - 1), step};
    const Matrix<E, COLUMNS_REVERSED> y_reversed = {&y(0, n - 1), step};
    const Route in = square<E>(job.a, n, LOWER);
    const bool forward = !job.triangular || !job.upper, back = !job.triangular || job.upper;
    const Index rate = bytes <= MOST_FETCHED_TO_SOLVE ? pace<E>(job, (forward + back) * n * job.columns) : 0;
    const bool one_factor = job.a.axes == 1 && job.a.stride[0] == 0;
    for (Index first = begin; first < end; first += E::LANES) {
        const Group<E> factors = group_at<E>(job.a, first, end), b = group_at<E>(job.b, first, end);
        const Group<E> results = group_at<E>(job.result, first, end);
        Lookahead ahead = {after(factors.member[0], E::LANES * bytes), 0, rate};
        if (first == begin || !one_factor) move<IN>(factors, in, l);
        for (Index j = 0; job.unit_diagonal && j < n; ++j) l(j, j).part[0] = typename E::Vector{} + 1;
        for (Index column = 0; column < job.columns; column += COLUMNS) {
            const Index rows = lesser(COLUMNS, job.columns - column);
            move<IN>(b, sides<E>(job.b, column, rows, n), y);
            if (!job.upper) conjugate_rows(y, rows, n);
            if (forward) substitute(y, rows, l, n, false, ahead);
            conjugate_rows(y, rows, n);
            if (back) substitute(y_reversed, rows, l_reversed, n, false, ahead);
            if (job.upper) conjugate_rows(y, rows, n);
            move<OUT>(results, sides<E>(job.result, column, rows, n), y);
        }
        std::int32_t info[E::LANES];
        if (!job.triangular && find_failures(l, n, info)) fill_failures(job, results, info);
    }
}

template <class E>
void run_inverse(const Job &job, Index begin, Index end, void *scratch) {
    const Index n = job.n, bytes = n * n * E::BYTES, rate = pace<E>(job, n * (n + E::PANEL));
    const Matrix<E> l = {static_cast<E *>(scratch), row_step(n)};
    const Route in = square<E>(job.a, n, LOWER), out = square<E>(job.result, n, WHOLE);
    for (Index first = begin; first < end; first += E::LANES) {
        const Group<E> factors = group_at<E>(job.a, first, end), results = group_at<E>(job.result, first, end);
        Lookahead ahead = {after(factors.member[0], E::LANES * bytes), after(results.member[0], 0), rate};
        move<IN>(factors, in, l);
        std::int32_t info[E::LANES];
        const bool failed = find_failures(l, n, info);
        invert(l, l.from(n, 0), n, ahead);
        if (job.upper) conjugate_rows(l, n, n);
        move<OUT>(results, out, l);
        if (failed) fill_failures(job, results, info);
    }
}

template <class E, Operation O>
std::size_t scratch_bytes(const Job &job) {
    const Index more_rows = O == FACTOR ? 0 : O == INVERSE ? job.n : lesser(job.columns, COLUMNS);
    return (job.n + more_rows) * row_step(job.n) * sizeof(E);
}

// A solve has only the one form.
template <class E, bool BY_ROWS>
constexpr Routines ROUTINES = {{
    BY_ROWS ? Routine{1, bands_bytes<E, 1>, run_factor_by_rows<E>}
            : Routine{E::LANES, scratch_bytes<E, FACTOR>, run_factor<E>},
    Routine{E::LANES, scratch_bytes<E, SOLVE>, run_solve<E>},
    BY_ROWS ? Routine{1, bands_bytes<E, 2>, run_inverse_by_rows<E>}
            : Routine{E::LANES, scratch_bytes<E, INVERSE>, run_inverse<E>},
}};

template <bool BY_ROWS>
constexpr Engine SIMD = {{
    ROUTINES<Entry<float, Floats, 1>, BY_ROWS>,
    ROUTINES<Entry<double, Doubles, 1>, BY_ROWS>,
    ROUTINES<Entry<float, Floats, 2>, BY_ROWS>,
    ROUTINES<Entry<double, Doubles, 2>, BY_ROWS>,
}};

}  // namespace
}  // namespace chol
