// The fused inverse: read a lower factor, write the whole inverse of the matrix that was factored.
//
// Thread mapping and memory plan: tile.cuh, with a whole matrix in each tile.
#include "inversion.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
invert(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, Index order) {
  Tile tile(order);
  const int n = tile.n;
  const Index member = Index(blockIdx.x) * MATRICES + tile.slot;
  const int height = MATRICES == 1 || member < count ? n : 0;
  tile.load<Shape::TRIANGLE>(input + from.offset(member), from.row, from.column, height);
  const int valid_rows = invert_tile(tile);
  if (!height) return;
  tile.store<Shape::TRIANGLE, Above::CONJUGATES>(output + to.offset(member), to.row, to.column, n, valid_rows);
}
