// The fused solve: forward and back substitution with a lower factor that fits in shared memory.
//
// Thread mapping and memory plan: resident.cuh.
#include "resident.cuh"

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
