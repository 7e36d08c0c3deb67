// The finished columns of two rows of squares, streamed through shared memory and multiplied on tensor cores.
//
// Memory plan: a slab is DEPTH columns of a row of squares, as a dense grid of cores, and lies in global memory
// just as it is wanted in shared memory. STAGES pairs of them are in flight or in use. The last row of squares
// has shorter slabs; what they leave in a stage reaches only rows and columns beyond the matrix.
//
// There are two forms of `Slabs`. Compiled for sm_90a, the copy engine fetches them and `wgmma`
// multiplies them. Otherwise all threads fetch, and each warp multiplies with `mma`.
#pragma once
#include "halves.cuh"
#include "square.cuh"

constexpr int PITCH = DEPTH / 8;  // cores in a row of a slab

struct Stage {
  Core own[SIDE / 8 * PITCH], pivot[SIDE / 8 * PITCH];
};

// The slabs of one row of squares.
struct Row {
  Core* cores;
  int size;  // of a slab, in cores

  __device__ Core* slab(int number) const { return cores + Index(number) * size; }
  __device__ int bytes() const { return size * sizeof(Core); }
};

struct alignas(16) Chunk {
  unsigned words[4];
};

// The whole block starts a copy from global to shared memory, which `finish_copies` completes.
__device__ inline void start_copies(void* shared, const void* global, int bytes) {
  for (int i = threadIdx.x; i < bytes / sizeof(Chunk); i += THREADS) {
    Chunk* to = static_cast<Chunk*>(shared) + i;
    const Chunk* from = static_cast<const Chunk*>(global) + i;
#if __CUDA_ARCH__ >= 800
    const unsigned address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
    *to = *from;
#endif
  }
}
