// The fused inverse: read a lower factor, write the whole inverse of the matrix that was factored.
//
// Thread mapping and memory plan: tile.cuh, with a whole matrix in each tile.
#include "inversion.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
invert(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, Index order) {
  invert_member(input, from, output, to, count, order, [](Tile&, Index) {});
}
