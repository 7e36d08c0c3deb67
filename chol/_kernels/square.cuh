// The square of a factor that a block computes in strips, and what it waits for.
//
// Progress is counted in panels. A diagonal square reports each one, so that the squares below it are solved while
// it is still being factored, and end only a panel after it. Those report once, when they are whole.
#pragma once
#include "strip.cuh"
#include "tickets.cuh"

struct Square : Job {
  const Index top = Index(down) * SIDE, left = Index(across) * SIDE;
  const bool on_diagonal = down == across;
  const int height, strips = (height + PANEL - 1) / PANEL, panels = on_diagonal ? strips : PANELS;
  int *const own_row, *const pivot_row = own_row - (down - across);

  // `counters` starts as zeros: the next ticket, then each row of squares' finished panels.
  __device__ Square(int* counters, Index count, Index n, int squares)
      : Job(draw_ticket(counters), count, squares),
        height(min(Index(SIDE), n - top)),
        own_row(counters + 1 + member * squares + down) {}

  __device__ Index offset(const Layout& in) const { return in.offset(member) + top * in.row + left * in.column; }
  __device__ bool has_pivots(const Strip& strip, int panel) const { return on_diagonal && strip.number == panel; }
  __device__ bool is_below(const Strip& strip, int panel) const {
    return strip.number < strips && (!on_diagonal || strip.number > panel);
  }
  __device__ bool holds(int i, int j) const { return i < height && (!on_diagonal || j <= i); }

  // How many of a strip's panels come after this one.
  __device__ int after(const Strip& strip, int panel) const {
    return (on_diagonal ? strip.number : PANELS - 1) - panel;
  }

  // Waits for this panel of the diagonal square above, and returns how many of its panels are finished.
  __device__ int await_pivots(int panel) const {
    return await(pivot_row, pivot_row, PANELS * across + panel + 1) - PANELS * across;
  }

  // One thread calls it, after a barrier.
  __device__ void report(int finished) const { release(own_row, PANELS * across + finished); }

  // Subtracts the products of the columns to the left, in slabs of DEPTH, of which STAGES are in flight or in use.
  // It blocks for the slab that is due, and fetches further ones only if they are ready.
  template <typename Slabs>
  __device__ void subtract_slabs(Strip& strip, const Slabs& slabs) const {
    constexpr int EACH = DEPTH / PANEL;
    const int count = across * (SIDE / DEPTH);
    for (int slab = 0, ready = 0, fetched = 0; slab < count; ++slab) {
      const int wanted = min(slab + STAGES, count);
      __syncthreads();
      if (ready < wanted) {
        ready = await(own_row, pivot_row, (slab + 1) * EACH) / EACH;
        if (threadIdx.x == 0) Slabs::order_with_copy_engine();
      }
#pragma unroll 1
      for (; fetched < min(ready, wanted); ++fetched) slabs.fetch(fetched);
      slabs.subtract(strip, slab, fetched - slab - 1);
    }
    __syncthreads();
  }
};

// Closes a group of this thread's asynchronous copies.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Completes all but the last `later` groups.
template <int MOST = STAGES - 1>
__device__ inline void finish_all_but(int later) {
#if __CUDA_ARCH__ >= 800
  if (later >= MOST) asm volatile("cp.async.wait_group %0;" ::"n"(MOST) : "memory");
  else if constexpr (MOST > 0) finish_all_but<MOST - 1>(later);
#endif
}
