// The fused solve: forward and back substitution with a lower factor that fits in shared memory.
//
// Thread mapping: a group of P lanes takes WIDTH right-hand sides at a time. Lane p holds rows p, p + P, ...
// of them in registers, ROWS in all, and a finished row reaches the other lanes by shuffle. `groups` groups
// share a matrix and divide its right-hand sides; a block holds as many matrices as that leaves room for.
//
// Memory plan: the factor is read once, into shared memory, packed by rows, and its diagonal is replaced by
// reciprocals. Triangular numbers are distinct modulo 32, so neither a row nor a column has bank conflicts.
#include "layout.cuh"
#include "scalar.cuh"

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
template <bool ADJOINT>
__device__ inline void sweep(Scalar (&x)[ROWS][WIDTH], const Scalar* factor, int n, int p) {
#pragma unroll
  for (int turn = 0; turn < ROWS; ++turn) {
    const int a = ADJOINT ? ROWS - 1 - turn : turn, lanes = min(P, n - P * a);
#pragma unroll 4
    for (int step = 0; step < lanes; ++step) {
      const int owner = ADJOINT ? lanes - 1 - step : step, k = P * a + owner;
      const Real scale = real(factor[packed(k, k)]);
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

// The output is dense and column-major. With `conjugate`, the system is conj(L L^H) x = b.
extern "C" __global__ void __launch_bounds__(256)
substitute(const Scalar* factors, LAYOUT factor_layout, const Scalar* b, LAYOUT b_layout, Scalar* output,
           Index count, Index order, Index columns, Index groups, Index conjugate) {
  extern __shared__ Scalar shared[];
  const int n = order, team = P * groups, slot = threadIdx.x / team;
  const int p = threadIdx.x % P, group = threadIdx.x % team / P;
  const Index wanted = Index(blockIdx.x) * (blockDim.x / team) + slot;
  const Index member = min(wanted, count - 1);  // spare teams repeat the last matrix, and write nothing
  Scalar* factor = shared + slot * (packed(n, 0) | 1);

  read_factor(factor, factors + factor_layout.offset(member), factor_layout, n, group, groups, p);
  __syncthreads();
  // A bad pivot becomes NaN. The forward sweep carries that to the last row, and the backward one to all.
  for (int k = threadIdx.x % team; k < n; k += team) {
    const Real diagonal = real(factor[packed(k, k)]);
    factor[packed(k, k)] = from_real(is_good_pivot(diagonal) ? reciprocal(diagonal) : real_nan());
  }
  __syncthreads();

  b += b_layout.offset(member);
  output += member * n * columns;
  for (Index pass = blockIdx.y * groups * WIDTH; pass < columns; pass += gridDim.y * groups * WIDTH) {
    const Index first = pass + group * WIDTH;
    if (__all_sync(~0u, first >= columns)) break;
    Scalar x[ROWS][WIDTH];
#pragma unroll
    for (int a = 0; a < ROWS; ++a) {
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) {
        const int i = p + P * a;
        const bool inside = i < n && first + c < columns;
        const Scalar value = inside ? b[i * b_layout.row + (first + c) * b_layout.column] : from_real(0);
        x[a][c] = conjugate ? conj(value) : value;
      }
    }
    sweep<false>(x, factor, n, p);
    sweep<true>(x, factor, n, p);
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
#pragma unroll
      for (int a = 0; a < ROWS; ++a) {
        const int i = p + P * a;
        if (wanted < count && i < n && first + c < columns)
          output[(first + c) * n + i] = conjugate ? conj(x[a][c]) : x[a][c];
      }
    }
  }
}
