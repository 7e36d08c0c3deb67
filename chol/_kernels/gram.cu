// X = W^H W for dense, column-major, lower triangular W: the second half of a large inverse.
//
// Thread mapping: a block of 16 x 16 threads computes one 64 x 64 square on or below the diagonal, 4 x 4 entries
// to a thread, and writes its conjugate too, so that X is exactly Hermitian. Blocks stride over the batch.
//
// Memory plan: DEPTH rows of both operands at a time pass through shared memory, while the next are in flight.
// Column i of W is zero above row i, so the sums start at the square's top row: a sixth of a full product.
#include "layout.cuh"
#include "scalar.cuh"

constexpr int SIDE = 64, EACH = 4, DEPTH = 16;

struct alignas(16) Run {
  Scalar at[EACH];
};

extern "C" __global__ void __launch_bounds__(256) gram(const Scalar* w, Scalar* x, Index count, Index n) {
  __shared__ Run left[DEPTH][SIDE / EACH + 1], right[DEPTH][SIDE / EACH + 1];
  const Index top = blockIdx.y * SIDE, side = blockIdx.x * SIDE;
  if (side > top) return;
  const int u = threadIdx.x % 16, v = threadIdx.x / 16;

  for (Index member = blockIdx.z; member < count; member += gridDim.z) {
    const Scalar* matrix = w + member * n * n;
    Scalar sums[EACH][EACH] = {}, next_left[EACH], next_right[EACH];
    const auto fetch = [&](Index k) {
#pragma unroll
      for (int e = 0; e < EACH; ++e) {
        const Index i = top + v + 16 * e, j = side + v + 16 * e;
        next_left[e] = k < n && i <= k ? matrix[i * n + k] : from_real(0);
        next_right[e] = k < n && j <= k ? matrix[j * n + k] : from_real(0);
      }
    };
    fetch(top + u);
    for (Index start = top; start < n; start += DEPTH) {
#pragma unroll
      for (int e = 0; e < EACH; ++e) {
        left[u][v / EACH + 4 * e].at[v % EACH] = conj(next_left[e]);
        right[u][v / EACH + 4 * e].at[v % EACH] = next_right[e];
      }
      __syncthreads();
      fetch(start + DEPTH + u);
#pragma unroll
      for (int k = 0; k < DEPTH; ++k) {
        const Run rows = left[k][u], columns = right[k][v];
#pragma unroll
        for (int r = 0; r < EACH; ++r) {
#pragma unroll
          for (int c = 0; c < EACH; ++c) sums[r][c] = plus_product(sums[r][c], rows.at[r], columns.at[c]);
        }
      }
      __syncthreads();
    }

    Scalar* result = x + member * n * n;
#pragma unroll
    for (int r = 0; r < EACH; ++r) {
#pragma unroll
      for (int c = 0; c < EACH; ++c) {
        const Index i = top + EACH * u + r, j = side + EACH * v + c;
        if (i >= n || j > i) continue;
        result[j * n + i] = i == j ? from_real(real(sums[r][c])) : sums[r][c];
        if (i != j) result[i * n + j] = conj(sums[r][c]);
      }
    }
  }
}
