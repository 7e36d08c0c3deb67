// The fused inverse: read a lower factor L, write all of X = W^H W, where W is the inverse of L.
//
// Thread mapping and memory plan: tile.cuh. One sweep does both stages in place. Before step k, rows above k
// hold partial sums of X; the others hold partial W left of column k, and L from there on. Step k finishes row
// k of W, and puts it in a line z with -conj(L[k+1:, k]) behind it. Adding conj(z_i) z_j to every entry with
// j <= k then extends X's sums by that row, and eliminates it from the rows below.
#include "tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
invert(const Scalar* input, LAYOUT input_layout, Scalar* output, LAYOUT output_layout, Index count) {
  __shared__ Real scales[MATRICES][N | 1];
  Tile tile(count);
  tile.load(input, input_layout);
  auto& at = tile.at;
  const int p = tile.p, q = tile.q;

  tile.each_diagonal([&](int j, Real diagonal) { scales[tile.slot][j] = reciprocal(diagonal); });
  const bool failed = tile.first_bad_pivot() < N;

#pragma unroll
  for (int b = 0; b < COLUMNS; ++b) {
    const int top = first_row(b);
#pragma unroll 1
    for (int owner = 0; owner < min(Q, N - Q * b); ++owner) {
      const int k = Q * b + owner;
      Line own;
      Line& line = tile.line(k, own);

      if (p == k % P) {
        const Real scale = scales[tile.slot][k];
#pragma unroll
        for (int c = 0; c <= b; ++c) {
          if (c == b && q > owner) continue;
          line.at_column(q, c) = c == b && q == owner ? from_real(scale) : times(at[top][c], scale);
          at[top][c] = from_real(0);
        }
      }
      if (q == owner) {
#pragma unroll
        for (int a = top; a < ROWS; ++a) {
          if (a == top && p <= k % P) continue;
          line.at_row(p, a) = negated(conj(at[a][b]));
          at[a][b] = from_real(0);
        }
      }
      sync_group();

      Scalar left[ROWS], right[COLUMNS];
#pragma unroll
      for (int a = 0; a < ROWS; ++a) left[a] = conj(line.at_row(p, a));
#pragma unroll
      for (int c = 0; c <= b; ++c) right[c] = line.at_column(q, c);
#pragma unroll
      for (int c = 0; c <= b; ++c) {
        if (c == b && q > owner) continue;
#pragma unroll
        for (int a = first_row(c); a < ROWS; ++a) at[a][c] = plus_product(at[a][c], left[a], right[c]);
      }
    }
  }

  tile.store<Above::CONJUGATES>(output, output_layout, failed ? 0 : N);
}
