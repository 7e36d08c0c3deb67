// X T^H = B for a lower triangle T, as a flow of N x N squares of X through one launch.
//
// Thread mapping: a block computes one square, in a tile (tile.cuh) whose order is the square's width. It
// subtracts the share of each square to its left as that one is finished, and then substitutes against the
// diagonal square of T. Blocks take their squares by ticket, from left to right through the whole batch, so a
// block waits only for blocks that are running or done. The order of the arithmetic is fixed. With
// TENSOR_CORES, the shares are summed by products.cuh.
//
// Memory plan: X is written once, and read back from the output. It and T pass through two buffers of shared
// memory, DEPTH columns at a time, from any strides. Each square has a flag, which starts as zero.
#pragma once
#include "flags.cuh"
#include "pivots.cuh"
#include "products.cuh"

constexpr int RUN = 8;
static_assert(MATRICES == 1 && !EXACT && N % P == 0 && DEPTH % RUN == 0 && N <= 4 * DEPTH);
static_assert(GROUP % N == 0 && DEPTH % (GROUP / N) == 0 && GROUP % (RUN * ROWS) == 0);

// The padding puts one entry of RUN successive lines in different banks. A block has 4 DEPTH of them.
struct PaddedLine : Line {
  char padding[16];
};

// Up to N rows of a matrix.
struct Strip {
  const Scalar* start;
  Index row, column;
  int height;

  // Starts copying COUNT columns into lines, or `width` if that is less. The rest of the lines holds junk.
  template <int COUNT>
  __device__ void fetch(PaddedLine* lines, Index first, int width = COUNT) const {
    if (llabs(row) <= llabs(column)) {
      constexpr int STEP = GROUP / N;
      const int i = threadIdx.x % N, k = threadIdx.x / N;
      const Scalar* source = start + i * row + (first + k) * column;
      Scalar* target = &lines[k][i];
#pragma unroll
      for (int m = 0; m < COUNT; m += STEP, source += STEP * column)
        if (i < height && (width == COUNT || k + m < width)) start_copy(in_line(target, m), source);
    } else {
      // Neighbouring threads run along a row, and then take the rows that lie together in a line.
      constexpr int STEP = GROUP / (RUN * ROWS);
      const int k = threadIdx.x % RUN, a = threadIdx.x / RUN % ROWS, p = threadIdx.x / (RUN * ROWS);
      const Scalar* source = start + (p + P * a) * row + (first + k) * column;
#pragma unroll
      for (int down = 0; down < P; down += STEP, source += STEP * row) {
        Scalar* target = &lines[k].at_row(p + down, a);
#pragma unroll
        for (int m = 0; m < COUNT; m += RUN)
          if (p + down + P * a < height && (width == COUNT || k + m < width))
            start_copy(in_line(target, m), source + m * column);
      }
    }
  }

  // The same entry, this many lines on.
  static __device__ Scalar* in_line(Scalar* entry, int later) {
    return entry + later * int(sizeof(PaddedLine) / sizeof(Scalar));
  }
};

// Waits for flag `first`, and returns the position of the next one that is not set, or at most `end`.
__device__ inline int await_flags(const int* flags, int first, int end) {
  __shared__ int seen;
  if (threadIdx.x < 32) {
    unsigned set;
    while (!((set = __ballot_sync(~0u, first + threadIdx.x < end && acquire(flags + first + threadIdx.x))) & 1))
      __nanosleep(32);
    if (threadIdx.x == 0) seen = first + (set == ~0u ? 32 : __ffs(~set) - 1);
  }
  __syncthreads();
  return seen;
}

// Calls subtract(left, right) with each slab of the first `squares` squares of both strips. With no `flags`, all
// those squares are there already.
template <typename Subtract>
__device__ inline void each_slab(PaddedLine* lines, const Strip left, const Strip right, const int* flags, int squares,
                                 Subtract subtract) {
  const int slabs = squares * (N / DEPTH);
  int finished = flags ? 0 : squares;
  for (int slab = 0; slab <= slabs; ++slab) {
    finish_copies();
    __syncthreads();
    if (slab < slabs) {
      if (slab / (N / DEPTH) == finished) finished = await_flags(flags, finished, squares);
      PaddedLine* next = lines + slab % 2 * 2 * DEPTH;
      left.fetch<DEPTH>(next, Index(slab) * DEPTH);
      right.fetch<DEPTH>(next + DEPTH, Index(slab) * DEPTH);
    }
    PaddedLine* buffer = lines + (slab + 1) % 2 * 2 * DEPTH;
    if (slab) subtract(buffer, buffer + DEPTH);
  }
  __syncthreads();
}

// Subtracts left right^H, or without CONJUGATE left right^T, over the first `squares` squares of both strips.
template <Shape SHAPE, bool CONJUGATE, typename Lines>
__device__ inline void subtract_earlier(Tile& tile, Lines* lines, const Strip left, const Strip right,
                                        const int* flags, int squares) {
  if (!squares) return;
  if constexpr (TENSOR_CORES) {
    Products<Real, Lines> products(tile, lines);
    each_slab(lines, left, right, flags, squares, [&](Lines* own, Lines* other) {
#pragma unroll
      for (int k = 0; k < DEPTH; k += RANK) products.subtract(own + k, other + k);
    });
    products.finish(tile, lines);
    __syncthreads();
  } else {
    each_slab(lines, left, right, flags, squares, [&](Lines* own, Lines* other) {
#pragma unroll 8
      for (int k = 0; k < DEPTH; ++k) tile.subtract<SHAPE, CONJUGATE>(own[k], other[k]);
    });
  }
}

// Substitutes against the diagonal square of `triangle`, which starts at column `first`.
template <bool CONJUGATE, typename Invert>
__device__ inline void divide(Tile& tile, PaddedLine* lines, const Strip triangle, Index first, Invert invert) {
  __shared__ decltype(invert(Scalar{})) scales[N];
  triangle.fetch<N>(lines, first, tile.n);
  finish_copies();
  __syncthreads();
  if (threadIdx.x < tile.n) {
    const Scalar diagonal = lines[threadIdx.x][threadIdx.x];
    scales[threadIdx.x] = invert(CONJUGATE ? conj(diagonal) : diagonal);
  }
  __syncthreads();
  tile.each_column([&](int b, int owner) {
    const int k = Q * b + owner;
    Line& solved = tile.line(k);
    if (const auto scale = scales[k]; tile.q == owner) {
#pragma unroll
      for (int a = 0; a < ROWS; ++a) solved.at_row(tile.p, a) = tile.at[a][b] = times(tile.at[a][b], scale);
    }
    sync_group();
    tile.subtract<Shape::SQUARE, CONJUGATE>(solved, lines[k], b, owner);
  });
}

// Reads `height` rows of a square that may be narrow. The rest become zeros.
__device__ inline void load_square(Tile& tile, const Scalar* square, Index row, Index column, int height) {
  square += tile.p * row + tile.q * column;
  tile.transform([&](int i, int j, Scalar) {
    return i < height && j < tile.n ? square[(i - tile.p) * row + (j - tile.q) * column] : from_real(0);
  });
}
