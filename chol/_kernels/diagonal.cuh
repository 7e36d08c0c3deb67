// A whole block reads the diagonal of one matrix.
#pragma once
#include "layout.cuh"
#include "scalar.cuh"

// The 0-based position of the first of `n` diagonal entries that is not finite and positive, or n.
__device__ inline int first_bad_pivot(const Scalar* diagonal, Index stride, int n) {
  __shared__ int first;
  __syncthreads();
  if (threadIdx.x == 0) first = n;
  __syncthreads();
  int own = n;
#pragma unroll 8
  for (int k = threadIdx.x; k < n; k += blockDim.x)
    if (!is_good_pivot(real(diagonal[k * stride]))) own = min(own, k);
  if (own < n) atomicMin(&first, own);
  __syncthreads();
  return first;
}
