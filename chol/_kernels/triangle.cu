// What surrounds cuSOLVER, cuBLAS and blocked.cu: the copy in, the pointer array, and the corrections after.
//
// Thread mapping: `copy_lower` and `complete` give a block of 32 x 8 threads to each 32 x 32 square on or below
// the diagonal. The kernels that read diagonals give a block to each matrix. Blocks stride over the batch.
//
// Memory plan: "work" is a dense batch of column-major matrices. Squares pass through padded shared memory,
// so that both sides of a transposition are coalesced. A square is read whole before it or its mirror image is
// written, and no other block touches either, so these kernels may run in place.
#include "diagonal.cuh"

constexpr int SIDE = 32, PASSES = 4, STRIDE = SIDE / PASSES;

struct Square {
  Index top, left;

  // The squares of a triangle, numbered by rows. The root is only a first guess.
  __device__ explicit Square(Index number) {
    Index row = (__dsqrt_rn(8.0 * number + 1.0) - 1.0) / 2.0;
    while (row * (row + 1) / 2 > number) --row;
    while ((row + 1) * (row + 2) / 2 <= number) ++row;
    top = row * SIDE;
    left = (number - row * (row + 1) / 2) * SIDE;
  }
};

// Copies the lower triangle, with a real diagonal, and leaves the rest of `work` as it is.
extern "C" __global__ void __launch_bounds__(SIDE * STRIDE)
copy_lower(const Scalar* input, LAYOUT layout, Scalar* work, Index count, Index n, Index conjugate) {
  __shared__ Scalar square[SIDE][SIDE + 1];
  const Square corner(blockIdx.x);
  const bool by_rows = layout.by_rows();
  for (Index member = blockIdx.y; member < count; member += gridDim.y) {
    const Scalar* matrix = input + layout.offset(member);
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int outer = threadIdx.y + pass * STRIDE;
      const int r = by_rows ? outer : threadIdx.x, c = by_rows ? threadIdx.x : outer;
      const Index i = corner.top + r, j = corner.left + c;
      if (i < n && j <= i) start_copy(&square[r][c], matrix + i * layout.row + j * layout.column);
    }
    finish_copies();
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int r = threadIdx.x, c = threadIdx.y + pass * STRIDE;
      const Index i = corner.top + r, j = corner.left + c;
      if (i < n && j <= i) {
        const Scalar value = square[r][c];
        work[(member * n + j) * n + i] = i == j ? from_real(real(value)) : conjugate ? conj(value) : value;
      }
    }
    __syncthreads();
  }
}

// Zeroes the other triangle, and fills the factor with NaN from the row of its first bad pivot. With
// `transpose`, the factor moves to the other triangle, where it is row-major.
extern "C" __global__ void __launch_bounds__(SIDE * STRIDE)
complete(Scalar* work, Index count, Index n, const int* info, Index transpose) {
  __shared__ Scalar square[SIDE][SIDE + 1];
  const Square corner(blockIdx.x);
  for (Index member = blockIdx.y; member < count; member += gridDim.y) {
    Scalar* matrix = work + member * n * n;
    const Index valid_rows = info[member] ? info[member] - 1 : n;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int r = threadIdx.x, c = threadIdx.y + pass * STRIDE;
      const Index i = corner.top + r, j = corner.left + c;
      if (transpose && i < n && j < i) start_copy(&square[r][c], matrix + j * n + i);
    }
    finish_copies();
    if (transpose) __syncthreads();
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const Index i = corner.top + threadIdx.x, j = corner.left + threadIdx.y + pass * STRIDE;
      if (i >= n || j > i) continue;
      Scalar& entry = matrix[j * n + i];
      if (transpose && i != j) entry = from_real(0);
      else if (i >= valid_rows) entry = not_a_number();
      else if (COMPLEX && i == j) entry = from_real(real(entry));
    }
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int r = threadIdx.y + pass * STRIDE, c = threadIdx.x;
      const Index i = corner.top + r, j = corner.left + c;
      if (i >= n || j >= i) continue;
      matrix[i * n + j] = !transpose ? from_real(0) : i < valid_rows ? square[r][c] : not_a_number();
    }
    if (transpose) __syncthreads();
  }
}

// cuSOLVER's `info` can be 0 or late, so it becomes the earlier of itself and the first bad diagonal entry.
// Unless `is_reported`, it is not read.
extern "C" __global__ void correct_info(const Scalar* work, Index count, Index n, int* info, Index is_reported) {
  for (Index member = blockIdx.x; member < count; member += gridDim.x) {
    const int reported = is_reported ? info[member] : 0, trusted = reported > 0 && reported <= n ? reported - 1 : n;
    const int first = first_bad_pivot(work + member * n * n, n + 1, trusted);
    if (threadIdx.x == 0) info[member] = first < n ? first + 1 : 0;
  }
}

// Fills with NaN each dense result, of `size` elements, whose factor has a bad pivot.
extern "C" __global__ void void_failures(const Scalar* factors, LAYOUT layout, Index count, Index n,
                                         Scalar* results, Index size) {
  for (Index member = blockIdx.x; member < count; member += gridDim.x) {
    if (first_bad_pivot(factors + layout.offset(member), layout.row + layout.column, n) == n) continue;
    for (Index e = threadIdx.x; e < size; e += blockDim.x) results[member * size + e] = not_a_number();
  }
}

extern "C" __global__ void point_at(Scalar* matrices, LAYOUT layout, Index count, Scalar** pointers) {
  const Index member = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (member < count) pointers[member] = matrices + layout.offset(member);
}
