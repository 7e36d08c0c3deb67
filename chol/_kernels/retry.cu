// One more try, with a jitter, at the members of a batch of large matrices whose `info` is not 0.
//
// Thread mapping and memory plan: blocked.cuh for `retry`, and a block to a matrix for `conclude`. Blocks of the
// other members end at once. The factors' other triangles are zero already.
#include "blocked.cuh"
#include "diagonal.cuh"
#include "jitters.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
retry(const Scalar* input, LAYOUT from, Scalar* work, Index count, Index n, int* counters, const int* info,
      JITTERS jitters, Index turn) {
  factor_square<true>(input, from, work, count, n, counters, info, jitters.values[turn]);
}

// Records how the try went. After the last, what has still failed gets its NaN.
extern "C" __global__ void conclude(Scalar* work, Index count, Index n, int* info, Real* used, JITTERS jitters,
                                    Index turn) {
  for (Index member = blockIdx.x; member < count; member += gridDim.x) {
    if (!info[member]) continue;
    Scalar* matrix = work + member * n * n;
    const int valid_rows = first_bad_pivot(matrix, n + 1, n);
    if (threadIdx.x == 0) {
      info[member] = valid_rows < n ? valid_rows + 1 : 0;
      used[member] = jitters.values[turn];
    }
    for (Index j = 0; j < n && valid_rows < n && turn == jitters.last; ++j)
      for (Index i = max(j, Index(valid_rows)) + threadIdx.x; i < n; i += blockDim.x) matrix[j * n + i] = not_a_number();
  }
}
