// Inversion in registers: a lower factor L becomes the lower triangle of X = W^H W, with W = L^-1.
//
// Thread mapping and memory plan: tile.cuh. One sweep does both stages in place. Before step k, rows above k
// hold partial sums of X; the others hold partial W left of column k, and L from there on. Step k finishes row
// k of W, and puts it in a line z with -conj(L[k+1:, k]) behind it. Adding conj(z_i) z_j to every entry with
// j <= k then extends X's sums by that row, and eliminates it from the rows below.
#pragma once
#include "tile.cuh"

// Reads a factor and writes all of X, which is NaN for a failed one. Before that, finish(tile, member) may change X.
template <typename Finish>
__device__ inline void invert_member(const Scalar* input, const Layout& from, Scalar* output, const Layout& to,
                                     Index count, Index order, Finish finish) {
  __shared__ Real scales[MATRICES][N | 1];
  Tile tile(order);
  auto& at = tile.at;
  const int n = tile.n, p = tile.p, q = tile.q;
  const Index member = Index(blockIdx.x) * MATRICES + tile.slot;
  const int height = MATRICES == 1 || member < count ? n : 0;
  tile.load<Shape::TRIANGLE>(input + from.offset(member), from.row, from.column, height);
  tile.each_diagonal([&](int j, Real diagonal) { scales[tile.slot][j] = reciprocal(diagonal); });
  const int valid_rows = tile.first_bad_pivot() < n ? 0 : n;

  tile.each_column([&](int b, int owner) {
    const int k = Q * b + owner, top = first_row(b);
    Line& z = tile.line(k);
    if (p == k % P) {
      const Real scale = scales[tile.slot][k];
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) {
        if (c > b || (c == b && q > owner)) continue;
        z.at_column(q, c) = c == b && q == owner ? from_real(scale) : times(at[top][c], scale);
        at[top][c] = from_real(0);
      }
    }
    if (q == owner) {
#pragma unroll
      for (int a = 0; a < ROWS; ++a) {
        if (a < top || (a == top && p <= k % P)) continue;
        z.at_row(p, a) = negated(conj(at[a][b]));
        at[a][b] = from_real(0);
      }
    }
    sync_group();

    Scalar rows[ROWS], columns[COLUMNS];
#pragma unroll
    for (int a = 0; a < ROWS; ++a) rows[a] = conj(z.at_row(p, a));
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) columns[c] = z.at_column(q, c);
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      if (c > b || (c == b && q > owner)) continue;
#pragma unroll
      for (int a = first_row(c); a < ROWS; ++a) at[a][c] = plus_product(at[a][c], rows[a], columns[c]);
    }
  });

  if (!height) return;
  finish(tile, member);
  tile.store<Shape::TRIANGLE, Above::CONJUGATES>(output + to.offset(member), to.row, to.column, n, valid_rows);
}
