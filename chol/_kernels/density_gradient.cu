// The fused gradient of the log-density in the covariance: read L, z and a weight, write c weight (z z^H - A^-1).
//
// Thread mapping and memory plan: tile.cuh, with a whole matrix in each tile.
#include "gaussian.cuh"
#include "inversion.cuh"

// `solutions` are columns, and `weights` matrices of order 1.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
density_gradient(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, const Scalar* solutions,
                 LAYOUT solution_layout, const Real* weights, LAYOUT weight_layout, Index order) {
  invert_member(input, from, output, to, count, order, [&](Tile& tile, Index member) {
    const Scalar* z = solutions + solution_layout.offset(member);
    const Real weight = weights[weight_layout.offset(member)];
    const auto entry = [&](int i) { return z[min(i, tile.n - 1) * solution_layout.row]; };
    tile.transform([&](int i, int j, Scalar inverse) { return gradient_entry(inverse, entry(i), entry(j), weight); });
  });
}
