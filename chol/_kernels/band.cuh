// Substitution by one warp on a band of 32 rows, a row to a lane, for WIDTH right-hand sides.
// The including file sets UNROLL, which trades registers for the time of a single warp.
//
// The factor arrives a 32 x 32 square at a time in a padded buffer, so that either order is read coalesced.
#pragma once

#include "layout.cuh"
#include "pivots.cuh"

constexpr int BAND = 32;

struct alignas(WIDTH * sizeof(Scalar) < 16 ? sizeof(Scalar) : 16) Row {
  Scalar at[WIDTH];
};
using Square = Scalar[BAND][BAND + 1];

// One direction, as a lower triangular system T y = x. With ADJOINT, T is L^H with rows and columns reversed.
template <bool ADJOINT>
struct Triangle {
  const Scalar* factor;
  Index row, column;
  int n;
  const int lane = threadIdx.x % 32;

  // The row of L that row i of T stands for.
  __device__ int place(int i) const { return ADJOINT ? n - 1 - i : i; }
  __device__ Scalar entry(const Square& square, int k) const {
    return ADJOINT ? conj(square[lane][k]) : square[lane][k];
  }

  // The square is complete after `await`.
  __device__ void fetch(Square& square, int top, int left) const {
    const Index down = ADJOINT ? -column : row, across = ADJOINT ? -row : column;
    const bool by_rows = llabs(across) <= llabs(down);
    int i = top + (by_rows ? 0 : lane), j = left + (by_rows ? lane : 0);
    const Scalar* source = factor + (ADJOINT ? (n - 1) * (row + column) : 0) + i * down + j * across;
    Scalar* target = &square[i - top][j - left];
    __syncwarp();
#pragma unroll 8
    for (int step = 0; step < BAND; ++step) {
      if (i < n && j <= i) start_copy(target, source);
      source += by_rows ? down : across;
      target += by_rows ? BAND + 1 : 1;
      i += by_rows;
      j += !by_rows;
    }
  }

  __device__ void await() const {
    finish_copies();
    __syncwarp();
  }

  // Takes from this lane's row the share of an earlier band, whose rows are solved[0], solved[step], ...
  __device__ Row subtract(const Square& square, Row own, const Row* solved, int step) const {
#pragma unroll(2 * UNROLL)
    for (int k = 0; k < BAND; ++k) {
      const Scalar weight = entry(square, k);
      const Row known = solved[k * step];
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) own.at[c] = minus_product(own.at[c], weight, known.at[c]);
    }
    return own;
  }

  // Solves the band against its square on the diagonal. All lanes take part, even those past the last row.
  // A bad pivot becomes NaN. The forward sweep carries that to the last row, and the backward one to all.
  __device__ Row divide(const Square& square, Row own, int top) const {
    const Real diagonal = top + lane < n ? real(square[lane][lane]) : Real(1);
    return substitute(square, own, is_good_pivot(diagonal) ? reciprocal(diagonal) : real_nan());
  }

  // `scale` is the reciprocal of this lane's diagonal entry.
  template <typename Pivot>
  __device__ Row substitute(const Square& square, Row own, Pivot scale) const {
#pragma unroll UNROLL
    for (int k = 0; k < BAND - 1; ++k) {
      const Scalar weight = entry(square, k);
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) {
        const Scalar solved = shuffle(times(own.at[c], scale), k, 32);
        if (lane > k) own.at[c] = minus_product(own.at[c], weight, solved);
      }
    }
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) own.at[c] = times(own.at[c], scale);
    return own;
  }
};
