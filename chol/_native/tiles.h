// The arithmetic on a group in scratch memory, a panel of columns at a time, in tiles held in registers.
// No lane affects another, so a member gets the same bits wherever it stands in whatever batch.
#pragma once

#include "entries.h"

// Inlined into their loops, tiles spend more instructions on addresses than on arithmetic.
#define TILE __attribute__((noinline))

namespace chol {
namespace {

// Sums are formed this many terms at a time, which keeps the rounding error of long ones small.
constexpr Index TERMS = 64;

// Fetches this group's result and the next one's input into the cache, a little with each tile, so that memory
// and arithmetic work at once. The addresses are only hints, and need not be valid, but for the `to_clear` bytes
// at `result`, which are filled with zeros on the way.
struct Lookahead {
    static constexpr Index LINE = 64, LEAD = 4096;

    std::uintptr_t input, result;  // 0 for a result that is not worth it
    Index bytes_per_entry, to_clear = 0, done = 0, due = 0;

    INLINED void advance(int entries) {
        due += entries * bytes_per_entry;
        Index offset = done;
        for (; offset < due; offset += LINE) {
            __builtin_prefetch(reinterpret_cast<const void *>(input + offset), 0, 2);
            if (offset + LINE <= to_clear) {
                __builtin_prefetch(reinterpret_cast<const void *>(result + offset + LEAD), 0, 3);
                const Floats zeros = {};
                UNROLLED for (Index part = 0; part < LINE; part += sizeof zeros) {
                    std::memcpy(reinterpret_cast<void *>(result + offset + part), &zeros, sizeof zeros);
                }
            } else if (result) {
                __builtin_prefetch(reinterpret_cast<const void *>(result + offset), 0, 2);
            }
        }
        done = offset;
    }

    INLINED void finish_clearing() {
        const Index cleared = lesser(done, to_clear / LINE * LINE);
        if (cleared < to_clear) std::memset(reinterpret_cast<void *>(result + cleared), 0, to_clear - cleared);
    }
};

// sum(r, c) = sum over k in [begin, end) of a(r, k) conj(b(c, k)). With TRIANGLE, only for c <= r.
template <bool TRIANGLE, int R, int C, class E, class A, class B>
INLINED void products(E (&sum)[R][C], A a, B b, Index begin, Index end) {
    UNROLLED for (int r = 0; r < R; ++r) {
        UNROLLED for (int c = 0; c < C; ++c) assign(sum[r][c], zero<E>());
    }
    for (Index k = begin; k < end; ++k) {
        UNROLLED for (int c = 0; c < C; ++c) {
            UNROLLED for (int r = 0; r < R; ++r) {
                if (!TRIANGLE || c <= r) add_product(sum[r][c], a(r, k), b(c, k));
            }
        }
    }
}

// tile(r, c) = y(r, c) - sum over the `before` columns to the left, k < 0, of y(r, k) conj(l(c, k))
template <bool TRIANGLE, int R, int C, class E, class Y, class L>
INLINED void eliminate(E (&tile)[R][C], Y y, L l, Index before) {
    for (Index begin = -before;; begin += TERMS) {
        products<TRIANGLE>(tile, y, l, begin, lesser(begin + TERMS, 0));
        UNROLLED for (int r = 0; r < R; ++r) {
            UNROLLED for (int c = 0; c < (TRIANGLE ? r + 1 : C); ++c) subtract_from(tile[r][c], y(r, c));
        }
        if (begin + TERMS >= 0) return;
        UNROLLED for (int r = 0; r < R; ++r) {
            UNROLLED for (int c = 0; c < (TRIANGLE ? r + 1 : C); ++c) assign(y(r, c), tile[r][c]);
        }
    }
}

// Factors the C x C block at the corner of `a`, once the columns before it are done.
template <int C, class E>
TILE void factor_diagonal(Matrix<E> a, Index before, Lookahead &ahead) {
    E tile[C][C];
    eliminate<true>(tile, a, a, before);
    UNROLLED for (int c = 0; c < C; ++c) {
        UNROLLED for (int r = c; r < C; ++r) {
            UNROLLED for (int k = 0; k < c; ++k) subtract_product(tile[r][c], tile[r][k], tile[c][k]);
            if (r > c) {
                divide(tile[r][c], tile[c][c]);
            } else {
                tile[c][c].part[0] = root(tile[c][c].part[0]);
                make_real(tile[c][c]);
            }
            assign(a(r, c), tile[r][c]);
        }
    }
    ahead.advance(C * (C + 1) / 2);
}

// The R x C block of y L^-H at the corner of `y`, once the columns before it are done. The corner of `l` is
// on its diagonal.
template <int R, int C, class E, class Y, class L>
INLINED void substitute_in(Y y, L l, Index before) {
    E tile[R][C];
    eliminate<false>(tile, y, l, before);
    UNROLLED for (int c = 0; c < C; ++c) {
        UNROLLED for (int r = 0; r < R; ++r) {
            UNROLLED for (int k = 0; k < c; ++k) subtract_product(tile[r][c], tile[r][k], l(c, k));
            divide(tile[r][c], l(c, c));
            assign(y(r, c), tile[r][c]);
        }
    }
}

template <int R, int C, class E, Order Y, Order L>
TILE void substitute_tile(Matrix<E, Y> y, E *corner, Index before, Lookahead &ahead) {
    substitute_in<R, C, E>(y, Matrix<E, L>{corner, y.step}, before);
    ahead.advance(R * C);
}

// Columns j to j + C of any number of rows. If y is `triangular`, its row i starts at column i.
template <int C, class E, Order Y, Order L>
INLINED void substitute_panel(Matrix<E, Y> y, Index rows, Matrix<E, L> l, Index j, bool triangular,
                              Lookahead &ahead) {
    for (Index i = 0; i < rows;) {
        const Index before = triangular ? greater(j - i, 0) : j;
        if (i + E::ROWS <= rows) {
            substitute_tile<E::ROWS, C, E, Y, L>(y.from(i, j), &l(j, j), before, ahead);
            i += E::ROWS;
        } else {
            substitute_tile<1, C, E, Y, L>(y.from(i, j), &l(j, j), before, ahead);
            i += 1;
        }
    }
}

template <class E>
INLINED void factor(Matrix<E> a, Index n, Lookahead &ahead) {
    Index j = 0;
    for (; j + E::PANEL <= n; j += E::PANEL) {
        factor_diagonal<E::PANEL>(a.from(j, j), j, ahead);
        substitute_panel<E::PANEL>(a.from(j + E::PANEL, 0), n - j - E::PANEL, a, j, false, ahead);
    }
    if (n - j == 1) factor_diagonal<1>(a.from(j, j), j, ahead);
    if constexpr (E::PANEL == 4) {
        if (n - j == 2) factor_diagonal<2>(a.from(j, j), j, ahead);
        if (n - j == 3) factor_diagonal<3>(a.from(j, j), j, ahead);
    }
}

// y = y L^-H. If y is `triangular` it is upper, with zeros in the PANEL entries left of its diagonal.
template <class E, Order Y, Order L>
INLINED void substitute(Matrix<E, Y> y, Index rows, Matrix<E, L> l, Index n, bool triangular, Lookahead &ahead) {
    Index j = 0;
    for (; j + E::PANEL <= n; j += E::PANEL) {
        substitute_panel<E::PANEL>(y, triangular ? j + E::PANEL : rows, l, j, triangular, ahead);
    }
    for (; j < n; ++j) substitute_panel<1>(y, triangular ? j + 1 : rows, l, j, triangular, ahead);
}

// R x C entries of x = y y^H at (i, j), and their mirror images.
template <int R, int C, class E>
TILE void gram_tile(Matrix<E> y, E *product, Index n, Index i, Index j) {
    const Matrix<E> x = {product, y.step}, block = x.from(i, j), mirror = x.from(j, i);
    E sum[R][C];
    products<false>(sum, y.from(i, j), y.from(j, j), 0, n - j);
    UNROLLED for (int r = 0; r < R; ++r) {
        UNROLLED for (int c = 0; c < C; ++c) {
            assign(block(r, c), sum[r][c]);
            conjugate(sum[r][c]);
            assign(mirror(c, r), sum[r][c]);
        }
    }
}

template <int C, class E>
INLINED void gram_panel(Matrix<E> y, E *product, Index n, Index j, Lookahead &ahead) {
    Index i = 0;
    for (; i + E::ROWS <= j + C; i += E::ROWS) {
        gram_tile<E::ROWS, C>(y, product, n, i, j);
        ahead.advance(E::ROWS * C);
    }
    for (; i < j + C; ++i) {
        gram_tile<1, C>(y, product, n, i, j);
        ahead.advance(C);
    }
}

// Replaces the factor `l` by the whole inverse, Y Y^H with Y = L^-H, which is formed in `y`.
template <class E>
INLINED void invert(Matrix<E> l, Matrix<E> y, Index n, Lookahead &ahead) {
    for (Index i = 0; i < n; ++i) {
        for (Index j = greater(i - E::PANEL, 0); j < n; ++j) assign(y(i, j), zero<E>());
        y(i, i).part[0] = typename E::Vector{} + 1;
    }
    substitute(y, n, l, n, true, ahead);
    Index j = 0;
    for (; j + E::PANEL <= n; j += E::PANEL) gram_panel<E::PANEL>(y, l.data, n, j, ahead);
    for (; j < n; ++j) gram_panel<1>(y, l.data, n, j, ahead);
    for (Index i = 0; i < n; ++i) make_real(l(i, i));
}

}  // namespace
}  // namespace chol
