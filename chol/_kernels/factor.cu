// The fused factorization: read the lower triangle, factor it, write the factor, its zeros and `info`.
//
// Thread mapping and memory plan: tile.cuh, with a whole matrix in each tile.
#include "tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
factor(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, int* info, Index order) {
  Tile tile(order);
  const Index member = Index(blockIdx.x) * MATRICES + tile.slot;
  const int height = MATRICES == 1 || member < count ? tile.n : 0;
  tile.load<Shape::TRIANGLE>(input + from.offset(member), from.row, from.column, height);
  tile.factor();
  const int valid_rows = tile.first_bad_pivot();
  if (!height) return;
  if (tile.leads()) info[member] = valid_rows == tile.n ? 0 : valid_rows + 1;
  tile.store<Shape::TRIANGLE, Above::ZEROS>(output + to.offset(member), to.row, to.column, tile.n, valid_rows);
}
