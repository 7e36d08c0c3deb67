// The fused log-density: read a covariance A and a point x, write the density, the factor L, and z = A^-1 x.
//
// Thread mapping: tile.cuh. The threads that hold column k of L take step k of the forward substitution, and those
// that hold row k take step k of the backward one.
//
// Memory plan: L stays in registers, and the vector in shared memory, where an entry is divided by its pivot only
// as it is read.
#include "gaussian.cuh"
#include "tile.cuh"

// Shares out the entries of a vector, and then waits for the group.
template <typename Visit>
__device__ inline void each_entry(int n, Visit visit) {
#pragma unroll 1
  for (int j = threadIdx.x % GROUP; j < n; j += GROUP) visit(j);
  sync_group();
}

// `points` are columns. The densities and `solutions` are dense.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
density(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, const Scalar* points,
        LAYOUT point_layout, Real* densities, Scalar* solutions, Index order) {
  __shared__ Scalar vectors[MATRICES][N | 1];
  __shared__ Real all_scales[MATRICES][N | 1], all_terms[MATRICES][N | 1];
  Tile tile(order);
  const int n = tile.n, p = tile.p, q = tile.q;
  Scalar* const vector = vectors[tile.slot];
  Real *const scales = all_scales[tile.slot], *const terms = all_terms[tile.slot];
  const Index member = Index(blockIdx.x) * MATRICES + tile.slot;
  const int height = MATRICES == 1 || member < count ? n : 0;

  tile.load<Shape::TRIANGLE>(input + from.offset(member), from.row, from.column, height);
  points += point_layout.offset(member);
  each_entry(n, [&](int j) { vector[j] = height ? points[j * point_layout.row] : from_real(0); });
  tile.factor();
  tile.each_diagonal([&](int j, Real pivot) { terms[j] = pivot; });
  const int valid_rows = tile.first_bad_pivot();
  tile.store<Shape::TRIANGLE, Above::ZEROS>(output + to.offset(member), to.row, to.column, height, valid_rows);
  each_entry(n, [&](int j) { scales[j] = reciprocal(terms[j]); });

  tile.each_column([&](int b, int owner) {
    const int k = Q * b + owner;
    if (q == owner) {
      const Scalar solved = times(vector[k], scales[k]);
#pragma unroll
      for (int a = 0; a < ROWS; ++a) {
        const int i = p + P * a;
        if (a >= first_row(b) && i > k && i < n) vector[i] = minus_product(vector[i], tile.at[a][b], solved);
      }
    }
    sync_group();
  });
  each_entry(n, [&](int j) {
    vector[j] = times(vector[j], scales[j]);
    terms[j] = plus_square(log_square(terms[j]), vector[j]);
  });

#pragma unroll
  for (int a = ROWS - 1; a >= 0; --a) {
#pragma unroll 1
    for (int k = min(n, P * a + P) - 1; k >= P * a; --k) {
      if (p == k % P) {
        const Scalar solved = times(vector[k], scales[k]);
#pragma unroll
        for (int b = 0; b < COLUMNS; ++b) {
          const int j = q + Q * b;
          if (a >= first_row(b) && j < k) vector[j] = minus_product(vector[j], conj(tile.at[a][b]), solved);
        }
      }
      sync_group();
    }
  }
  each_entry(n, [&](int j) {
    if (height) solutions[member * n + j] = valid_rows < n ? not_a_number() : times(vector[j], scales[j]);
  });

  if (!height || !tile.leads()) return;
  Real sums[4] = {};
  for (int j = 0; j < n; j += 4) {
#pragma unroll
    for (int e = 0; e < 4; ++e)
      if (j + e < n) sums[e] = plus(sums[e], terms[j + e]);
  }
  densities[member] = density_from(plus(plus(sums[0], sums[1]), plus(sums[2], sums[3])), n);
}
