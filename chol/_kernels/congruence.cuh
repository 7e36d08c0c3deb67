// Cholesky's backward in registers: the Hermitian X with tril(T X) = F, for lower triangles T and F.
//
// The gradient X of A = L L^H satisfies tril(X L) = G / 2, where G is the cotangent of L. The plan reflects all
// three in their antidiagonals, which gives the form above. Only the real part of the diagonals counts.
//
// X is T^-1 S T^-H, where S has the lower triangle of F T^H. Step k adds column k's term of that product, and
// applies column k of T from both sides, as LAPACK's hegst does. Together that is an update of rank one to the
// rows below k, and of rank two to the corner beyond it: n^3 operations, and no sum across threads.
//
// Thread mapping and memory plan: tile.cuh, with a tile for each of T, F and X.
#pragma once
#include "tile.cuh"

// What a step shares: column k of T, row k of X, and column k of X as it was.
struct Shares {
  Line triangle, row, before;
};

// `shares` are two, which alternate. A bad pivot makes NaN of the rows from its own on.
__device__ inline void solve_congruence(Tile& x, const Tile& t, const Tile& f, Shares* shares) {
  __shared__ Real scales[MATRICES][N | 1];
  auto& at = x.at;
  const int p = x.p, q = x.q;
  t.each_diagonal([&](int j, Real pivot) { scales[x.slot][j] = is_good_pivot(pivot) ? reciprocal(pivot) : real_nan(); });
  x.transform([](int, int, Scalar) { return from_real(0); });
  sync_group();

  x.each_column([&](int b, int owner) {
    const int k = Q * b + owner, top = first_row(b);
    const Real scale = scales[x.slot][k];
    Shares& shared = shares[k & 1];
    if (GROUP <= 32 || threadIdx.x / 32 == owner * P / 32) {
      const Real own = times(plus_product(real(f.at[top][b]), real(at[top][b]), scale), scale);
      const Real diagonal = shuffle(own, owner * P + k % P, min(GROUP, 32));
      if (q == owner) {
#pragma unroll
        for (int a = 0; a < ROWS; ++a) {
          if (a < top) continue;
          const bool is_below = a > top || p > k % P;
          const Scalar weight = is_below ? t.at[a][b] : from_real(0);
          const Scalar before = is_below ? times(at[a][b], scale) : from_real(0);
          shared.triangle.at_row(p, a) = weight;
          shared.before.at_row(p, a) = before;
          at[a][b] = minus(plus(before, f.at[a][b]), times(weight, diagonal));
          if (is_below) shared.row.at_row(p, a) = conj(at[a][b]);
        }
        if (p == k % P) {
          at[top][b] = from_real(diagonal);
          shared.row.at_row(p, top) = from_real(0);
        }
      }
    }
    if (p == k % P) {
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c)
        if (c < b || (c == b && q < owner)) shared.row.at_column(q, c) = at[top][c] = times(at[top][c], scale);
    }
    sync_group();

    Scalar weights[ROWS], befores[ROWS];
#pragma unroll
    for (int a = 0; a < ROWS; ++a) {
      weights[a] = shared.triangle.at_row(p, a);
      befores[a] = shared.before.at_row(p, a);
    }
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      const Scalar in_row = shared.row.at_column(q, c), weight = conj(shared.triangle.at_column(q, c));
#pragma unroll
      for (int a = 0; a < ROWS; ++a) {
        if (a < top || a < first_row(c)) continue;
        at[a][c] = minus_product(at[a][c], weights[a], in_row);
        if (c >= b) at[a][c] = minus_product(at[a][c], befores[a], weight);
      }
    }
  });
}

__device__ inline void halve(Tile& tile) {
  tile.transform([](int, int, Scalar entry) { return times(entry, Real(0.5)); });
}
