// One matrix in scratch memory, with a row in each lane: entry (b, j) holds column j of the band of rows b.
//
// Only the lower triangle is kept, to the end of each square on the diagonal. The last square is filled up with
// the identity, so that every tile is whole.
#pragma once

#include "interleave.h"

namespace chol {
namespace {

template <class E>
struct Bands : Matrix<E> {
    static constexpr Index SQUARE = greater(E::LANES, E::PANEL);

    Index n;

    static Index padded(Index n) { return (n + SQUARE - 1) / SQUARE * SQUARE; }
    static Index entries(Index n) { return padded(n) / E::LANES * row_step(padded(n)); }

    Bands(E *data, Index n) : Matrix<E>{data, row_step(padded(n))}, n(n) {}
    Index count() const { return padded(n) / E::LANES; }
    Index length(Index band) const { return padded((band + 1) * E::LANES); }

    INLINED typename E::Real &at(std::size_t i, Index j, int part = 0) const {
        return reinterpret_cast<typename E::Real *>(&(*this)(i / E::LANES, j).part[part])[i % E::LANES];
    }
};

// A panel's rows of such a matrix, from some corner, with each number repeated in all lanes.
template <class E>
struct Repeated {
    const typename E::Real *corner;
    Index step;

    INLINED E operator()(int row, Index j) const {
        const auto *number = corner + (row / E::LANES * step + j) * E::PARTS * E::LANES + row % E::LANES;
        E entry;
        UNROLLED for (int p = 0; p < E::PARTS; ++p) entry.part[p] = number[p * E::LANES] - typename E::Vector{};
        return entry;
    }
};

// A matrix of the caller's.
struct Strided {
    char *data;
    Index row_stride, column_stride;

    Strided transposed() const { return {data, column_stride, row_stride}; }
};

inline Strided member_of(const Stack &stack, Index member) {
    return {stack.member(member), stack.row_stride, stack.column_stride};
}

template <Direction D>
INLINED void move_bytes(void *scratch, char *callers, Index bytes) {
    std::memcpy(D == IN ? scratch : callers, D == IN ? callers : scratch, bytes);
}

// Lanes beyond the matrix read and write `spare`, which is as long as a row.
template <Direction D, class E>
void move_bands(Strided matrix, Bands<E> bands, char *spare) {
    constexpr Index REAL = sizeof(typename E::Real);
    for (Index band = 0, top = 0; band < bands.count(); ++band, top += E::LANES) {
        const Index rows = lesser(E::LANES, bands.n - top), length = lesser(bands.length(band), bands.n);
        if (matrix.column_stride == E::BYTES && length >= E::PER_CHUNK) {
            Group<E> group;
            for (int lane = 0; lane < E::LANES; ++lane) {
                group.member[lane] = lane < rows ? matrix.data + (top + lane) * matrix.row_stride : spare;
            }
            move_chunks<D>(group, {0, 1, length, 0, E::BYTES, WHOLE}, bands.from(band, 0));
        } else if (!E::COMPLEX && matrix.row_stride == REAL && rows == E::LANES) {
            for (Index j = 0; j < length; ++j) {
                char *column = matrix.data + top * REAL + j * matrix.column_stride;
                typename E::Vector lanes = {};
                if (D == OUT) lanes = bands(band, j).part[0];
                move_bytes<D>(&lanes, column, sizeof lanes);
                if (D == IN) bands(band, j).part[0] = lanes;
            }
        } else {
            for (Index j = 0; j < length; ++j) {
                if (D == IN) assign(bands(band, j), zero<E>());
                for (Index i = top; i < top + rows; ++i) {
                    char *entry = matrix.data + i * matrix.row_stride + j * matrix.column_stride;
                    for (int p = 0; p < E::PARTS; ++p) move_bytes<D>(&bands.at(i, j, p), entry + p * REAL, REAL);
                }
            }
        }
    }
}

template <class E>
void read_bands(Strided matrix, Bands<E> bands, char *spare) {
    std::memset(spare, 0, bands.n * E::BYTES);
    move_bands<IN>(matrix, bands, spare);
    for (Index j = bands.n; j < bands.padded(bands.n); ++j) {
        for (Index band = bands.count() - bands.SQUARE / E::LANES; band < bands.count(); ++band) {
            assign(bands(band, j), zero<E>());
        }
        bands.at(j, j) = 1;
    }
}

// Writes zeros where the bands do not reach. The matrix is gapless.
template <class E>
void clear_beyond_bands(Strided matrix, Index n) {
    for (Index line = 0; line < n; ++line) {
        const Index end = Bands<E>::padded(line + 1);
        if (matrix.column_stride != E::BYTES) {
            std::memset(matrix.data + line * matrix.column_stride, 0, (end - Bands<E>::SQUARE) * E::BYTES);
        } else if (end < n) {
            std::memset(matrix.data + line * matrix.row_stride + end * E::BYTES, 0, (n - end) * E::BYTES);
        }
    }
}

}  // namespace
}  // namespace chol
