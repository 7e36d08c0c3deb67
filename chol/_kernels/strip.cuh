// 16 rows of a SIDE x SIDE square, held by one warp, and solved for a panel of 16 columns at a time.
//
// Thread mapping: the tensor cores' own. In an 8 x 8 part, lane 4 g + t holds columns 2 t and 2 t + 1 of row g. A
// panel is computed in IEEE arithmetic, by shuffles. As it updates the later columns they move down the registers,
// so the next panel is always in the first ones, and the loop over panels need not be unrolled.
#pragma once
#include "layout.cuh"
#include "scalar.cuh"

constexpr int PANEL = 16, PANELS = SIDE / PANEL, THREADS = 32 * PANELS;

__device__ inline int lane() { return threadIdx.x % 32; }

// A lane's share of 16 rows by 8 columns, as [row / 8][column % 2].
struct alignas(16) Sums {
  Real at[2][2];
};

struct Strip {
  Sums sums[SIDE / 8];
  // Through a shuffle, the compiler knows that the whole warp agrees on it.
  const int number = __shfl_sync(~0u, threadIdx.x / 32, 0), g = lane() / 4, t = lane() % 4;

  __device__ int row(int h) const { return PANEL * number + 8 * h + g; }
  __device__ int column(int b, int e) const { return 8 * b + 2 * t + e; }

  // Reads the first `height` rows, and of a diagonal square only its triangle. The rest is zero.
  __device__ void load(const Real* square, const Layout& from, int height, bool on_diagonal) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int last = (row(h) >= height ? -1 : on_diagonal ? row(h) : SIDE) - column(0, 0);
      const Real* pair = square + row(h) * from.row + column(0, 0) * from.column;
#pragma unroll
      for (int b = 0; b < SIDE / 8; ++b, pair += 8 * from.column) {
#pragma unroll
        for (int e = 0; e < 2; ++e) sums[b].at[h][e] = 8 * b + e <= last ? pair[e * from.column] : Real(0);
      }
    }
  }

  // Solves for the panel, which lies below the diagonal, by substitution. Of column k of the diagonal's factor,
  // `others(k)` gives the rows that match this lane's columns, and `scale(k)` the reciprocal of its pivot.
  template <typename Others, typename Scale>
  __device__ void solve(Others others, Scale scale) {
#pragma unroll
    for (int k = 0; k < PANEL; ++k) {
      const Sums below = others(k);
      const Real by = scale(k);
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        const Real x = times(entry(h, g, k), by);
        if (holds(k)) sums[k / 8].at[h][k % 2] = x;
        eliminate(h, k, x, below);
      }
    }
  }

  // Calls visit(h, column, entry) for the panel's entries, with columns counted from the panel's first.
  template <typename Visit>
  __device__ void each_in_panel(Visit visit) {
#pragma unroll
    for (int c = 0; c < 4; ++c) {
#pragma unroll
      for (int h = 0; h < 2; ++h) visit(h, column(c / 2, c % 2), sums[c / 2].at[h][c % 2]);
    }
  }

  __device__ bool holds(int k) const { return t == k % 8 / 2; }

  // The panel's entry in row 8 h + i and column k.
  __device__ Real entry(int h, int i, int k) const { return shuffle(sums[k / 8].at[h][k % 2], 4 * i + k % 8 / 2, 32); }

  // Of a panel on the diagonal, pivot k. Rows from `height` on get pivots that are quick to invert.
  __device__ Real pivot(int k, int height) const {
    const Real found = entry(k / 8, k % 8, k);
    return PANEL * number + k < height ? found : Real(1);
  }

  // Of column k of a panel on the diagonal, the rows that match this lane's columns.
  __device__ Sums transposed(int k) const {
    Sums others;
#pragma unroll
    for (int c = 0; c < 4; ++c) others.at[c / 2][c % 2] = entry(c / 2, 2 * t + c % 2, k);
    return others;
  }

  // In row 8 h + g, subtracts x times `others` from the panel's columns after k.
  __device__ void eliminate(int h, int k, Real x, const Sums& others) {
#pragma unroll
    for (int c = k / 8 * 2; c < 4; ++c) {
      Real& later = sums[c / 2].at[h][c % 2];
      if (c / 2 > k / 8 || column(c / 2, c % 2) > k) later = minus_product(later, x, others.at[c / 2][c % 2]);
    }
  }
};
