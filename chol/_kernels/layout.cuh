// Where the elements of a batch of matrices lie. layout.py packs this struct.
#pragma once

using Index = long long;

struct Layout {
  Index row, column;  // strides, in elements; any sign
  Index rank;         // of the batch, whose axes follow, the last one first
  Index length[32], stride[32];

  // Of the matrix with this flat index in the batch.
  __device__ Index offset(Index member) const {
    Index total = 0;
    int axis = 0;
#pragma unroll 1
    for (; axis + 1 < rank; ++axis) {
      total += member % length[axis] * stride[axis];
      member /= length[axis];
    }
    return total + member * stride[axis];
  }

  // Whether walking along a row, rather than down a column, touches neighbouring memory.
  __device__ bool by_rows() const { return llabs(column) <= llabs(row); }
};

#define LAYOUT const __grid_constant__ Layout
