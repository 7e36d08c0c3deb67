// `Slabs` for sm_90a; see slabs.cuh. Each four warps multiply 64 rows. A stage has a barrier that counts its bytes.
#pragma once
#include "slabs.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define FOUR(b) "+f"(d[b].at[0][0]), "+f"(d[b].at[0][1]), "+f"(d[b].at[1][0]), "+f"(d[b].at[1][1])
#define SIXTEEN(b) FOUR(b), FOUR(b + 1), FOUR(b + 2), FOUR(b + 3)
#define ALL_SUMS SIXTEEN(0), SIXTEEN(4), SIXTEEN(8), SIXTEEN(12)

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The high or low halves of 16 columns of a slab, unswizzled: where they start, and the steps to the next core
// across and down, all in units of 16 bytes.
struct Descriptor {
  static constexpr unsigned CORE = sizeof(Core) / 16;
  unsigned first;

  __device__ explicit Descriptor(const Core* cores) : first(shared_address(cores) / 16 % (1 << 14) | CORE << 16) {}
  __device__ unsigned long long high(int k) const { return at(k * CORE); }
  __device__ unsigned long long low(int k) const { return at(k * CORE + CORE / 2); }
  __device__ unsigned long long at(unsigned offset) const { return 1ull * PITCH * CORE << 32 | (first + offset); }
};

// Starts d += a b^T.
__device__ inline void start_product(Sums (&d)[SIDE / 8], unsigned long long a, unsigned long long b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
      "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,"
      "%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,"
      "%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, %64, %65, 1, 1, 1, 0, 0;"
      : ALL_SUMS
      : "l"(a), "l"(b)
      : "memory");
}

struct Slabs {
  Stage* const stages;
  const Row own, pivot;
  const bool on_diagonal;  // and so the two rows are one

  __device__ void prepare() const {
    if (threadIdx.x < STAGES) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(threadIdx.x)) : "memory");
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
  }

  // The copy engine sees ordinary stores to global memory only across this fence.
  __device__ static void order_with_copy_engine() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

  __device__ void fetch(int slab) const {
    if (threadIdx.x != 0) return;
    Stage& stage = stages[slab % STAGES];
    const int bytes = own.bytes() + (on_diagonal ? 0 : pivot.bytes());
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier(slab)), "r"(bytes) : "memory");
    copy(stage.own, own, slab);
    if (!on_diagonal) copy(stage.pivot, pivot, slab);
  }

  // Takes this slab's products from the strip.
  __device__ void subtract(Strip& strip, int slab, int) const {
    while (!has_arrived(slab)) continue;
    __syncwarp();
    const Stage& stage = stages[slab % STAGES];
    const Descriptor rows(stage.own + strip.number / 4 * 8 * PITCH), columns(on_diagonal ? stage.own : stage.pivot);
    Sums d[SIDE / 8] = {};
    asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS::"memory");
#pragma unroll
    for (int k = 0; k < PITCH; k += 2) {
      start_product(d, rows.low(k), columns.high(k));
      start_product(d, rows.high(k), columns.low(k));
    }
#pragma unroll
    for (int k = 0; k < PITCH; k += 2) start_product(d, rows.high(k), columns.high(k));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL_SUMS::"memory");
#pragma unroll
    for (int b = 0; b < SIDE / 8; ++b) strip.sums[b] = minus(strip.sums[b], d[b]);
  }

  __device__ static unsigned barrier(int slab) {
    __shared__ unsigned long long barriers[STAGES];
    return shared_address(&barriers[slab % STAGES]);
  }

  __device__ static void copy(Core* to, const Row& row, int slab) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(row.slab(slab)), "r"(row.bytes()), "r"(barrier(slab))
                 : "memory");
  }

  __device__ static bool has_arrived(int slab) {
    int arrived;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(arrived)
                 : "r"(barrier(slab)), "r"(slab / STAGES % 2)
                 : "memory");
    return arrived;
  }
};

#endif
