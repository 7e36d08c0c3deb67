// T x = b, for a lower triangle with any diagonal that fits in shared memory.
//
// Thread mapping and memory plan: resident.cuh.
#include "resident.cuh"

// Calls visit(entry, its row less the lane's first, its column).
template <typename Visit>
__device__ inline void each_entry(Scalar (&x)[ROWS][WIDTH], Index first, Visit visit) {
#pragma unroll
  for (int a = 0; a < ROWS; ++a) {
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) visit(x[a][c], P * a, first + c);
  }
}

// With `conjugate`, the system is conj(T) x = b.
extern "C" __global__ void __launch_bounds__(256)
triangular_resident(const Scalar* triangles, LAYOUT layout, const Scalar* b, LAYOUT from, Scalar* output, LAYOUT to,
                    Index count, Index order, Index columns, Index is_unit, Index groups, Index conjugate) {
  extern __shared__ Scalar shared[];
  const int n = order, team = P * groups, slot = threadIdx.x / team;
  const int p = threadIdx.x % P, group = threadIdx.x % team / P;
  const Index wanted = Index(blockIdx.x) * (blockDim.x / team) + slot, member = min(wanted, count - 1);
  Scalar* triangle = shared + slot * (packed(n, 0) | 1);

  read_factor(triangle, triangles + layout.offset(member), layout, n, group, groups, p);
  __syncthreads();
  for (int k = threadIdx.x % team; k < n; k += team)
    triangle[packed(k, k)] = reciprocal_unless(is_unit, triangle[packed(k, k)]);
  __syncthreads();

  b += from.offset(member) + p * from.row;
  output += to.offset(member) + p * to.row;
  const Index step = Index(gridDim.y) * groups * WIDTH;
  for (Index first = (blockIdx.y * groups + group) * WIDTH; __any_sync(~0u, first < columns); first += step) {
    Scalar x[ROWS][WIDTH];
    each_entry(x, first, [&](Scalar& entry, int i, Index j) {
      entry = p + i < n && j < columns ? b[i * from.row + j * from.column] : from_real(0);
      if (conjugate) entry = conj(entry);
    });
    sweep<false, Scalar>(x, triangle, n, p);
    each_entry(x, first, [&](Scalar entry, int i, Index j) {
      if (p + i < n && j < columns && wanted < count)
        output[i * to.row + j * to.column] = conjugate ? conj(entry) : entry;
    });
  }
}
