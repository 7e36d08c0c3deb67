// The fused gradient of the log-density in the covariance: read L, z and a weight, write c weight (z z^H - A^-1).
//
// Thread mapping and memory plan: tile.cuh, with a whole matrix in each tile.
#include "gaussian.cuh"
#include "inversion.cuh"

// `solutions` are columns, and `weights` matrices of order 1.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
density_gradient(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, const Scalar* solutions,
                 LAYOUT solution_layout, const Real* weights, LAYOUT weight_layout, Index order) {
  __shared__ Scalar vectors[MATRICES][ROWS * P + 1];
  Tile tile(order);
  Scalar* const z = vectors[tile.slot];
  const Index member = Index(blockIdx.x) * MATRICES + tile.slot;
  const int height = MATRICES == 1 || member < count ? tile.n : 0;
  tile.load<Shape::TRIANGLE>(input + from.offset(member), from.row, from.column, height);
  solutions += solution_layout.offset(member);
#pragma unroll 1
  for (int j = threadIdx.x % GROUP; j < height; j += GROUP) z[j] = solutions[j * solution_layout.row];
  const int valid_rows = invert_tile(tile);
  if (!height) return;
  const Real weight = weights[weight_layout.offset(member)];
  tile.transform([&](int i, int j, Scalar inverse) { return gradient_entry(inverse, z[i], z[j], weight); });
  tile.store<Shape::TRIANGLE, Above::CONJUGATES>(output + to.offset(member), to.row, to.column, height, valid_rows);
}
