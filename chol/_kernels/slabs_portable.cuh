// `Slabs` for any card with FP16 tensor cores; see slabs.cuh.
#pragma once
#include "slabs.cuh"

#ifndef __CUDA_ARCH_FEAT_SM90_ALL

struct Slabs {
  Stage* const stages;
  const Row own, pivot;
  const bool on_diagonal;  // and so the two rows are one

  __device__ void prepare() const {}
  __device__ static void order_with_copy_engine() {}

  __device__ void fetch(int slab) const {
    Stage& stage = stages[slab % STAGES];
    start_copies(stage.own, own.slab(slab), own.bytes());
    if (!on_diagonal) start_copies(stage.pivot, pivot.slab(slab), pivot.bytes());
    commit_copies();
  }

  // Takes this slab's products from the strip. `later` slabs have been fetched after it.
  __device__ void subtract(Strip& strip, int slab, int later) const {
    finish_all_but(later);
    __syncthreads();
    const Stage& stage = stages[slab % STAGES];
    const Core* columns = on_diagonal ? stage.own : stage.pivot;
    Fragment rows[DEPTH / PANEL];
#pragma unroll
    for (int k = 0; k < DEPTH / PANEL; ++k) rows[k].read(stage.own + 2 * strip.number * PITCH + 2 * k, PITCH);
#pragma unroll
    for (int b = 0; b < SIDE / 8; ++b)
      strip.sums[b] = minus(strip.sums[b], product<DEPTH / PANEL>(rows, columns + b * PITCH));
  }
};

#endif
