// The `simd` method for a batch too short to fill the lanes: one matrix at a time, in bands of rows (bands.h).
//
// A factor's entries are summed just as tiles.h sums them, so its bits do not depend on which of the two ran.
#pragma once

#include "bands.h"
#include "tiles.h"

namespace chol {
namespace {

// This many bands stay in the cache while all the panels pass them.
constexpr Index BLOCK = 12;

template <class E>
INLINED Repeated<E> panel_at(Bands<E> l, Index j) {
    return {&l.at(j, j), l.step};
}

// Factors the columns at the corner of `a`, in the bands that hold their pivots. The first is in `lane`.
template <class E>
TILE void factor_pivot_bands(Matrix<E> a, Repeated<E> l, int lane, Index before) {
    constexpr int R = Bands<E>::SQUARE / E::LANES, C = E::PANEL;
    using Vector = typename E::Vector;
    Vector rows = {};
    UNROLLED for (int i = 0; i < E::LANES; ++i) rows[i] = i;
    rows -= typename E::Real(lane);
    E tile[R][C];
    eliminate<false>(tile, a, l, before);
    UNROLLED for (int c = 0; c < C; ++c) {
        UNROLLED for (int r = 0; r < R; ++r) {
            UNROLLED for (int k = 0; k < c; ++k) subtract_product(tile[r][c], tile[r][k], l(c, k));
            assign(a(r, c), tile[r][c]);
        }
        E pivot = zero<E>();
        pivot.part[0] = root(l(c, c).part[0]);
        UNROLLED for (int r = 0; r < R; ++r) {
            const Vector below = rows + typename E::Real(r * E::LANES - c);
            divide(tile[r][c], pivot);
            UNROLLED for (int p = 0; p < E::PARTS; ++p) {
                tile[r][c].part[p] = below > 0 ? tile[r][c].part[p] : below == 0 ? pivot.part[p] : Vector{};
            }
            assign(a(r, c), tile[r][c]);
        }
    }
}

enum Step {
    SUBSTITUTE,  // to = to L^-H
    MULTIPLY,    // to = from from^H
};

template <Step S, int R, class E>
TILE void band_tile(E *to, Matrix<E> from, const typename E::Real *corner, Index terms) {
    const Repeated<E> panel = {corner, from.step};
    if constexpr (S == SUBSTITUTE) {
        substitute_in<R, E::PANEL, E>(from, panel, terms);
    } else {
        E sum[R][E::PANEL];
        products<false>(sum, from, panel, 0, terms);
        UNROLLED for (int r = 0; r < R; ++r) {
            UNROLLED for (int c = 0; c < E::PANEL; ++c) assign(Matrix<E>{to, from.step}(r, c), sum[r][c]);
        }
    }
}

// One tile, of as many of `bands` as it can hold.
template <Step S, class E>
INLINED void band_tile(Index bands, E *to, Matrix<E> from, const typename E::Real *corner, Index terms) {
    if (bands >= E::ROWS) return band_tile<S, E::ROWS>(to, from, corner, terms);
    if (bands == 1) return band_tile<S, 1>(to, from, corner, terms);
    band_tile<S, 2>(to, from, corner, terms);
}

template <class E>
void factor_bands(Bands<E> l) {
    for (Index first = 0; first < l.count(); first += BLOCK) {
        const Index end = lesser(first + BLOCK, l.count());
        for (Index j = 0; j < lesser(end * E::LANES, l.n); j += E::PANEL) {
            Index band = first;
            if (j >= first * E::LANES) {
                factor_pivot_bands(l.from(j / E::LANES, j), panel_at(l, j), int(j % E::LANES), j);
                band = l.padded(j + 1) / E::LANES;
            }
            for (; band < end; band += E::ROWS) {
                band_tile<SUBSTITUTE, E>(end - band, nullptr, l.from(band, j), &l.at(j, j), j);
            }
        }
    }
}

// Replaces the factor `l` by the lower triangle of the inverse, Y Y^H with Y = L^-H, which is formed in `y`.
template <class E>
void invert_bands(Bands<E> l, Bands<E> y) {
    const Index n = l.n, width = l.padded(n);
    for (Index band = 0; band < y.count(); ++band) {
        const Index left = greater((band - E::ROWS + 1) * E::LANES - E::PANEL, 0);
        std::memset(static_cast<void *>(&y(band, left)), 0, (width - left) * sizeof(E));
    }
    for (Index i = 0; i < width; ++i) y.at(i, i) = 1;
    for (Index first = 0; first < y.count(); first += BLOCK) {
        for (Index j = first * E::LANES; j < n; j += E::PANEL) {
            const Index end = lesser(first + BLOCK, l.padded(j + 1) / E::LANES);
            for (Index band = first; band < end; band += E::ROWS) {
                const Index terms = greater(j - band * E::LANES, 0);
                band_tile<SUBSTITUTE, E>(end - band, nullptr, y.from(band, j), &l.at(j, j), terms);
            }
        }
    }
    for (Index first = 0; first < y.count(); first += BLOCK) {
        const Index end = lesser(first + BLOCK, y.count());
        for (Index j = 0; j < lesser(end * E::LANES, n); j += E::PANEL) {
            for (Index band = greater(first, j / E::LANES); band < end; band += E::ROWS) {
                const Index k = greater(band * E::LANES, j);
                band_tile<MULTIPLY>(end - band, &l(band, j), y.from(band, k), &y.at(j, k), n - k);
            }
        }
    }
}

// How many diagonal entries come before one that is not finite and positive.
template <class E>
Index sound_pivots(Bands<E> l) {
    Index j = 0;
    while (j < l.n && l.at(j, j) > 0 && l.at(j, j) < std::numeric_limits<typename E::Real>::infinity()) ++j;
    return j;
}

template <class E>
void run_factor_by_rows(const Job &job, Index begin, Index end, void *scratch) {
    const Bands<E> l(static_cast<E *>(scratch), job.n);
    char *spare = reinterpret_cast<char *>(l.data + l.entries(job.n));
    for (Index member = begin; member < end; ++member) {
        read_bands(member_of(job.a, member), l, spare);
        factor_bands(l);
        move_bands<OUT>(member_of(job.result, member), l, spare);
        clear_beyond_bands<E>(member_of(job.result, member), job.n);
        const Index sound = sound_pivots(l);
        job.info[member] = sound == job.n ? 0 : std::int32_t(sound + 1);
        if (sound < job.n) mark_failure<typename E::Real>(job, member, E::BYTES);
    }
}

// Makes the squares on the diagonal exactly Hermitian, from their lower triangles.
template <class E>
void mirror_squares(Bands<E> x) {
    for (Index i = 0; i < x.n; ++i) {
        for (Index j = i - i % x.SQUARE; j <= i; ++j) {
            x.at(j, i) = x.at(i, j);
            if (E::COMPLEX) x.at(j, i, 1) = j < i ? 0 - x.at(i, j, 1) : 0;
        }
    }
}

template <class E>
void run_inverse_by_rows(const Job &job, Index begin, Index end, void *scratch) {
    const Bands<E> l(static_cast<E *>(scratch), job.n), y(l.data + l.entries(job.n), job.n);
    char *spare = reinterpret_cast<char *>(y.data + y.entries(job.n));
    for (Index member = begin; member < end; ++member) {
        const Strided result = member_of(job.result, member), lower = job.upper ? result.transposed() : result;
        read_bands(member_of(job.a, member), l, spare);
        if (sound_pivots(l) < job.n) {
            fill_nan<typename E::Real>(result.data, job.n * job.n * E::BYTES);
            continue;
        }
        invert_bands(l, y);
        mirror_squares(l);
        move_bands<OUT>(lower, l, spare);
        for (Index band = 0; E::COMPLEX && band < l.count(); ++band) {
            for (Index j = 0; j < l.length(band); ++j) conjugate(l(band, j));
        }
        move_bands<OUT>(lower.transposed(), l, spare);
    }
}

template <class E, int MATRICES>
std::size_t bands_bytes(const Job &job) {
    return MATRICES * Bands<E>::entries(job.n) * sizeof(E) + job.n * E::BYTES;
}

}  // namespace
}  // namespace chol
