// An entry holds one position of every matrix in a group, a matrix in each lane of a vector.
#pragma once

namespace chol {
namespace {

// ROWS x PANEL is the tile whose sums fit in 16 vector registers beside their operands. It is the same for
// every instruction set, because it decides the order of the sums.
template <class R, class V, int P>
struct Entry {
    using Real = R;
    using Vector = V;
    static constexpr bool COMPLEX = P == 2;
    static constexpr int PARTS = P;
    static constexpr int LANES = sizeof(V) / sizeof(R);
    static constexpr int ROWS = COMPLEX ? 2 : 3, PANEL = COMPLEX ? 2 : 4;
    static constexpr Index BYTES = P * sizeof(R);  // of one matrix's entry
    static constexpr Index PER_CHUNK = 16 / BYTES;

    V part[P];  // real, imaginary
};

template <class E>
INLINED E zero() {
    E entry;
    UNROLLED for (int p = 0; p < E::PARTS; ++p) entry.part[p] = typename E::Vector{};
    return entry;
}

// Assigning a whole entry would go through memory in pieces narrower than a vector.
template <class E>
INLINED void assign(E &to, const E &from) {
    UNROLLED for (int p = 0; p < E::PARTS; ++p) to.part[p] = from.part[p];
}

template <class E>
INLINED void conjugate(E &a) {
    if constexpr (E::COMPLEX) a.part[1] = typename E::Vector{} - a.part[1];
}

template <class E>
INLINED void make_real(E &a) {
    if constexpr (E::COMPLEX) a.part[1] = typename E::Vector{};
}

// c += a conj(b)
template <class E>
INLINED void add_product(E &c, const E &a, const E &b) {
    c.part[0] = plus_product(c.part[0], a.part[0], b.part[0]);
    if constexpr (E::COMPLEX) {
        c.part[0] = plus_product(c.part[0], a.part[1], b.part[1]);
        c.part[1] = minus_product(plus_product(c.part[1], a.part[1], b.part[0]), a.part[0], b.part[1]);
    }
}

// c -= a conj(b)
template <class E>
INLINED void subtract_product(E &c, const E &a, const E &b) {
    c.part[0] = minus_product(c.part[0], a.part[0], b.part[0]);
    if constexpr (E::COMPLEX) {
        c.part[0] = minus_product(c.part[0], a.part[1], b.part[1]);
        c.part[1] = plus_product(minus_product(c.part[1], a.part[1], b.part[0]), a.part[0], b.part[1]);
    }
}

// c = a - c
template <class E>
INLINED void subtract_from(E &c, const E &a) {
    UNROLLED for (int p = 0; p < E::PARTS; ++p) c.part[p] = a.part[p] - c.part[p];
}

// By the real part of `pivot`. A reciprocal would be faster, but can overflow, and spoils exact quotients.
template <class E>
INLINED void divide(E &a, const E &pivot) {
    const typename E::Vector divisor = pivot.part[0];
    UNROLLED for (int p = 0; p < E::PARTS; ++p) a.part[p] /= divisor;
}

enum Order {
    ROW_MAJOR,
    COLUMN_MAJOR,
    COLUMNS_REVERSED,  // a row-major matrix read from its last column
    ANTITRANSPOSED,    // and one mirrored in its other diagonal, which keeps a lower triangle lower
};

// An odd distance between rows spreads them over the cache's sets.
constexpr Index row_step(Index n) { return n | 1; }

// A group of matrices in scratch memory. With the order known, a tile's addresses fit in a few registers.
template <class E, Order O = ROW_MAJOR>
struct Matrix {
    E *data;
    Index step;

    INLINED E &operator()(Index i, Index j) const {
        if constexpr (O == ROW_MAJOR) return (data + i * step)[j];
        if constexpr (O == COLUMN_MAJOR) return (data + j * step)[i];
        if constexpr (O == COLUMNS_REVERSED) return (data + i * step)[-j];
        if constexpr (O == ANTITRANSPOSED) return (data - j * step)[-i];
    }
    INLINED Matrix from(Index i, Index j) const { return {&(*this)(i, j), step}; }
};

}  // namespace
}  // namespace chol
