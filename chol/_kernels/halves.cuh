// Products of float32 numbers on FP16 tensor cores.
//
// A number is split into a high and a low half, which hold 22 of its bits, and a product is high high + high low
// + low high. A tensor core truncates as it adds, so its sums are kept short, and the small products go first.
//
// Thread mapping: that of strip.cuh, so that a finished panel is a tensor core's operand as it lies.
#pragma once
#include "strip.cuh"

// An 8 x 8 square in memory, a word to each lane. Each part is what `wgmma` calls a core matrix.
struct alignas(16) Core {
  unsigned high[32], low[32];
};

// A lane's share of 16 x 16, as [column / 8][row / 8].
struct Fragment {
  unsigned high[2][2], low[2][2];

  // `cores` is a grid of them, with rows that are `pitch` apart.
  __device__ void read(const Core* cores, int pitch) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Core& core = cores[i % 2 * pitch + i / 2];
      high[i / 2][i % 2] = core.high[lane()];
      low[i / 2][i % 2] = core.low[lane()];
    }
  }

  __device__ void write(Core* cores, int pitch) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Core& core = cores[i % 2 * pitch + i / 2];
      core.high[lane()] = high[i / 2][i % 2];
      core.low[lane()] = low[i / 2][i % 2];
    }
  }
};

// Returns the bits of the nearest FP16 number, and leaves the remainder, which is exact, in `x`.
__device__ inline unsigned take_half(float& x) {
  unsigned short half;
  float taken;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  asm("cvt.f32.f16 %0, %1;" : "=f"(taken) : "h"(half));
  x = minus(x, taken);
  return half;
}

// Splits two neighbouring `Sums`. An entry beyond FP16's range makes its products NaN.
__device__ inline Fragment halves_of(const Sums* sums) {
  Fragment fragment;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float even = sums[i / 2].at[i % 2][0], odd = sums[i / 2].at[i % 2][1];
    fragment.high[i / 2][i % 2] = take_half(even) | take_half(odd) << 16;
    fragment.low[i / 2][i % 2] = take_half(even) | take_half(odd) << 16;
  }
  return fragment;
}

// Adds a b^T, for a of 16 x 16 and b of 8 x 16.
__device__ inline void multiply(Sums& sums, const unsigned (&a)[2][2], unsigned b0, unsigned b1) {
  auto& d = sums.at;
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(d[0][0]), "+f"(d[0][1]), "+f"(d[1][0]), "+f"(d[1][1])
      : "r"(a[0][0]), "r"(a[0][1]), "r"(a[1][0]), "r"(a[1][1]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int k = 0; k < 2; ++k)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(d[0][0]), "+f"(d[0][1]), "+f"(d[1][0]), "+f"(d[1][1])
        : "r"(a[k][0]), "r"(a[k][1]), "r"(k ? b1 : b0));
#endif
}

// a b^T, for a of COUNT fragments side by side and b of 2 COUNT cores.
template <int COUNT>
__device__ inline Sums product(const Fragment* a, const Core* b) {
  Sums sums = {};
#pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    multiply(sums, a[k].low, b[2 * k].high[lane()], b[2 * k + 1].high[lane()]);
    multiply(sums, a[k].high, b[2 * k].low[lane()], b[2 * k + 1].low[lane()]);
  }
#pragma unroll
  for (int k = 0; k < COUNT; ++k) multiply(sums, a[k].high, b[2 * k].high[lane()], b[2 * k + 1].high[lane()]);
  return sums;
}

__device__ inline Sums minus(Sums x, const Sums& y) {
#pragma unroll
  for (int i = 0; i < 4; ++i) x.at[i / 2][i % 2] = minus(x.at[i / 2][i % 2], y.at[i / 2][i % 2]);
  return x;
}
