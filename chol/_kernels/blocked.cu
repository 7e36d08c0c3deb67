// The blocked factorization of a whole batch.
//
// Thread mapping and memory plan: blocked.cuh.
#include "blocked.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
blocked(const Scalar* input, LAYOUT from, Scalar* work, Index count, Index n, int* counters) {
  factor_square<false>(input, from, work, count, n, counters);
}
