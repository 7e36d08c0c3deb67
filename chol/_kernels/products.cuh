// The sums of a flow's 64 x 64 square, on the tensor cores of sm_90.
//
// In float64 they have the bits of a `Tile`'s. A float32 number is split into a high and a low TF32 part, which
// have its range of exponents, and a product is high high + high low + low high. A tensor core truncates as it
// adds, so only RANK of the large products are summed there.
//
// Thread mapping: each of four warps has 32 x 32 entries. The order of rows in a product is free, so a lane takes
// the four that lie together in a `Line`, and neighbouring lanes take parts that start in different banks.
//
// Memory plan: the sums come from a `Tile`, and go back to it, through N lines of shared memory.
#pragma once
#include "doubles.cuh"
#include "tile.cuh"

constexpr int RANK = 16;

// Adds a b^T, for a of 16 x 8 and b of 8 x 8, held as in doubles.cuh but with columns t and t + 4.
__device__ inline void multiply(float (&upper)[2], float (&lower)[2], const unsigned (&a0)[2], const unsigned (&a1)[2],
                                const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
      : "r"(a0[0]), "r"(a1[0]), "r"(a0[1]), "r"(a1[1]), "r"(b[0]), "r"(b[1]));
}

// Low parts are raised by this, so that those of tiny numbers do not underflow.
constexpr float RAISED = 1024;

// Stretching x a little before its bits are cut about rounds it, and toward zero that cannot overflow.
__device__ inline void split(float x, unsigned& high, unsigned& low) {
  float stretched;
  asm("mul.rz.f32 %0, %1, %2;" : "=f"(stretched) : "f"(x), "f"(1 + 0x1.7p-12f));
  high = __float_as_uint(stretched) & 0xffffe000;
  low = __float_as_uint(times(plus(x, negated(__int_as_float(high))), RAISED));
}

template <typename Number, typename Lines>
struct Products {
  static_assert(N == 64 && P == 16 && GROUP == 128 && sizeof(Number) == sizeof(Scalar));
  static constexpr bool IS_SPLIT = sizeof(Number) == 4;

  struct alignas(16) Run {
    Number at[ROWS];
  };

  Number at[ROWS][ROWS][2], small[ROWS][ROWS][2] = {};
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const int part = g / 2 + g % 2 * 4, p = threadIdx.x / 32 % 2 * 8 + part, first_q = threadIdx.x / 64 * 8;

  __device__ Products(Tile& tile, Lines* lines) {
    tile.transform([&](int i, int j, Number value) { return lines[j][i] = value; });
    __syncthreads();
    each(lines, [](Number& shared, Number& own, Number) { own = shared; });
  }

  // Barriers come before and after it.
  __device__ void finish(Tile& tile, Lines* lines) {
    each(lines, [](Number& shared, Number& own, Number rest) {
      shared = IS_SPLIT ? minus_product(own, rest, Number(1 / RAISED)) : own;
    });
    __syncthreads();
    tile.transform([&](int i, int j, Number) { return lines[j][i]; });
  }

  // Subtracts left right^T over RANK lines.
  __device__ void subtract(Lines* left, Lines* right) {
    if constexpr (IS_SPLIT) subtract_split(left + t, right + t);
    else subtract_whole(left + t, right + t);
  }

 private:
  __device__ static Run run(Lines& line, int part) { return *reinterpret_cast<const Run*>(line.entries[part]); }

  __device__ void subtract_whole(Lines* left, Lines* right) {
#pragma unroll
    for (int k = 0; k < RANK; k += 4) {
      const Run rows = run(left[k], p), columns = run(right[k], first_q + part);
#pragma unroll
      for (int i = 0; i < ROWS * ROWS / 2; ++i) {
        const int a = i / ROWS * 2, b = i % ROWS;
        multiply(at[a][b], at[a + 1][b], negated(rows.at[a]), negated(rows.at[a + 1]), columns.at[b]);
      }
    }
  }

  __device__ void subtract_split(Lines* left, Lines* right) {
    unsigned high[RANK / 8][2][ROWS][2], low[2][ROWS][2];  // rows, and then columns
#pragma unroll
    for (int k = 0; k < RANK / 8; ++k) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Run whole = i / 2 ? run(right[8 * k + i % 2 * 4], first_q + part) : run(left[8 * k + i % 2 * 4], p);
#pragma unroll
        for (int a = 0; a < ROWS; ++a) split(whole.at[a], high[k][i / 2][a][i % 2], low[i / 2][a][i % 2]);
      }
#pragma unroll
      for (int i = 0; i < ROWS * ROWS / 2; ++i) {
        const int a = i / ROWS * 2, b = i % ROWS;
        multiply(small[a][b], small[a + 1][b], low[0][a], low[0][a + 1], high[k][1][b]);
        multiply(small[a][b], small[a + 1][b], high[k][0][a], high[k][0][a + 1], low[1][b]);
      }
    }
#pragma unroll
    for (int i = 0; i < ROWS * ROWS / 2; ++i) {
      const int a = i / ROWS * 2, b = i % ROWS;
      Number large[2][2] = {};
#pragma unroll
      for (int k = 0; k < RANK / 8; ++k) multiply(large[0], large[1], high[k][0][a], high[k][0][a + 1], high[k][1][b]);
#pragma unroll
      for (int e = 0; e < 4; ++e) at[a + e / 2][b][e % 2] = minus(at[a + e / 2][b][e % 2], large[e / 2][e % 2]);
    }
  }

  template <typename Visit>
  __device__ void each(Lines* lines, Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * ROWS * ROWS; ++i) {
      const int a = i % ROWS, b = i / ROWS / 2, e = i / ROWS % 2;
      visit(lines[first_q + t + 4 * e + P * b].at_row(p, a), at[a][b][e], small[a][b][e]);
    }
  }
};
