// The fused factorization: read the lower triangle, factor it, write the factor, its zeros and `info`.
//
// Thread mapping and memory plan: tile.cuh. The algorithm is right-looking. At step k, the P threads that hold
// column k divide it by the root of its pivot and share it; then every thread subtracts its part of that
// column's outer product. A bad pivot stops nothing: its root is not finite and positive either, and row i
// depends on no later row, so the diagonal tells afterwards how much is valid.
#include "tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
factor(const Scalar* input, LAYOUT input_layout, Scalar* output, LAYOUT output_layout, Index count, int* info) {
  Tile tile(count);
  tile.load(input, input_layout);
  auto& at = tile.at;
  const int p = tile.p, q = tile.q;

  // Registers are indexed by constants, so b is unrolled. The loop within it stays rolled, to keep the code
  // within the instruction cache.
#pragma unroll
  for (int b = 0; b < COLUMNS; ++b) {
    const int top = first_row(b);
#pragma unroll 1
    for (int owner = 0; owner < min(Q, N - Q * b); ++owner) {
      const int k = Q * b + owner;
      Line own;
      Line& line = tile.line(k, own);

      if (GROUP <= 32 || threadIdx.x / 32 == owner * P / 32) {
        Real pivot = real(at[top][b]);
        if constexpr (GROUP > 1) pivot = shuffle(pivot, owner * P + k % P, min(GROUP, 32));
        const Real diagonal = root(pivot), scale = reciprocal(diagonal);
        if (q == owner) {
#pragma unroll
          for (int a = top; a < ROWS; ++a) line.at_row(p, a) = at[a][b] = times(at[a][b], scale);
          if (p == k % P) at[top][b] = from_real(diagonal);
        }
      }
      sync_group();

      Scalar left[ROWS], right[COLUMNS];
#pragma unroll
      for (int a = top; a < ROWS; ++a) left[a] = line.at_row(p, a);
#pragma unroll
      for (int c = b; c < COLUMNS; ++c) right[c] = conj(line.at_column(q, c));
#pragma unroll
      for (int c = b; c < COLUMNS; ++c) {
        if (c == b && q <= owner) continue;
#pragma unroll
        for (int a = first_row(c); a < ROWS; ++a) at[a][c] = minus_product(at[a][c], left[a], right[c]);
      }
    }
  }

  const int valid_rows = tile.first_bad_pivot();
  if (tile.exists() && tile.leads()) info[tile.member] = valid_rows == N ? 0 : valid_rows + 1;
  tile.store<Above::ZEROS>(output, output_layout, valid_rows);
}
