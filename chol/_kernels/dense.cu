// Whole matrices: a copy between any two layouts, and identities.
//
// Thread mapping: threads stride over the elements of the batch, in column-major order.
//
// Memory plan: nothing is staged. These serve rare layouts and calls that cuBLAS dominates.
#include "layout.cuh"
#include "scalar.cuh"

template <typename Visit>
__device__ void each_element(Index count, Index rows, Index columns, Visit visit) {
  const Index step = Index(gridDim.x) * blockDim.x;
  for (Index e = Index(blockIdx.x) * blockDim.x + threadIdx.x; e < count * rows * columns; e += step) {
    const Index column = e / rows;
    visit(column / columns, e % rows, column % columns);
  }
}

extern "C" __global__ void copy_all(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count,
                                    Index rows, Index columns) {
  each_element(count, rows, columns, [&](Index member, Index i, Index j) {
    output[to.offset(member) + i * to.row + j * to.column] = input[from.offset(member) + i * from.row + j * from.column];
  });
}

// Puts ones on the diagonals of a dense batch.
extern "C" __global__ void unit_diagonals(Scalar* output, Index count, Index n) {
  each_element(count, n, 1, [&](Index member, Index i, Index) { output[(member * n + i) * n + i] = from_real(1); });
}
