// Substitution with a lower triangle that fits in shared memory.
//
// Thread mapping: a group of P lanes takes WIDTH right-hand sides at a time. Lane p holds rows p, p + P, ...
// of them in registers, ROWS in all, and a finished row reaches the other lanes by shuffle. `groups` groups
// share a matrix and divide its right-hand sides; a block holds as many matrices as that leaves room for.
//
// Memory plan: the factor is read once, into shared memory, packed by rows, and its diagonal is replaced by
// reciprocals. Triangular numbers are distinct modulo 32, so neither a row nor a column has bank conflicts.
#pragma once
#include "layout.cuh"
#include "pivots.cuh"

__device__ inline int packed(int i, int j) { return i * (i + 1) / 2 + j; }

__device__ inline void read_factor(Scalar* shared, const Scalar* factor, const Layout& layout, int n, int first,
                                   int step, int p) {
  if (layout.by_rows()) {
    for (int i = first; i < n; i += step)
      for (int j = p; j <= i; j += P) start_copy(shared + packed(i, j), factor + i * layout.row + j * layout.column);
  } else {
    for (int j = first; j < n; j += step)
      for (int i = j + p; i < n; i += P)
        start_copy(shared + packed(i, j), factor + i * layout.row + j * layout.column);
  }
  finish_copies();
}

// Overwrites x with the solution of L y = x, or if ADJOINT, of L^H y = x.
template <bool ADJOINT, typename Pivot = Real>
__device__ inline void sweep(Scalar (&x)[ROWS][WIDTH], const Scalar* factor, int n, int p) {
#pragma unroll
  for (int turn = 0; turn < ROWS; ++turn) {
    const int a = ADJOINT ? ROWS - 1 - turn : turn, lanes = min(P, n - P * a);
#pragma unroll 4
    for (int step = 0; step < lanes; ++step) {
      const int owner = ADJOINT ? lanes - 1 - step : step, k = P * a + owner;
      const Pivot scale = as<Pivot>(factor[packed(k, k)]);
      Scalar solved[WIDTH];
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) {
        solved[c] = shuffle(times(x[a][c], scale), owner, P);
        if (p == owner) x[a][c] = solved[c];
      }
#pragma unroll
      for (int other = ADJOINT ? 0 : a; other < (ADJOINT ? a + 1 : ROWS); ++other) {
        const int i = p + P * other;
        if (ADJOINT ? i >= k : i <= k || i >= n) continue;
        const Scalar entry = ADJOINT ? conj(factor[packed(k, i)]) : factor[packed(i, k)];
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) x[other][c] = minus_product(x[other][c], entry, solved[c]);
      }
    }
  }
}
