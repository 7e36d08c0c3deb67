// The blocked factorization: any order, in one launch, as a flow of N x N squares.
//
// Thread mapping: a block computes one square of the factor, in a tile (tile.cuh), left-looking. It subtracts
// the products of the squares to its left as they become ready, then factors the square if it is on the
// diagonal, and otherwise solves against the diagonal square by substitution. tickets.cuh says which square. The
// order of the arithmetic is fixed.
//
// Memory plan: the input is read once, through any strides. The factor goes to `work`, dense and column-major,
// from which later blocks stream it through two buffers of shared memory, DEPTH columns at a time. `work` may be
// the input or its transpose. Its other triangle and `info` are left to triangle.cu.
#pragma once
#include "tickets.cuh"
#include "tile.cuh"

constexpr int DEPTH = N / 4;
static_assert(MATRICES == 1 && GROUP >= N && GROUP % N == 0 && DEPTH % (GROUP / N) == 0 && N % P == 0);

// Starts copying COUNT columns of a square into lines. Rows beyond the matrix repeat its last one.
template <int COUNT>
__device__ inline void fetch(Line* lines, const Scalar* square, Index n, int height) {
  constexpr int STEP = GROUP / N;
  const int i = threadIdx.x % N, first = threadIdx.x / N;
  const Scalar* source = square + first * n + min(i, height - 1);
#pragma unroll
  for (int k = 0; k < COUNT; k += STEP, source += STEP * n) start_copy(&lines[first + k][i], source);
}

// `counters` starts as zeros: the next ticket, then for each row of squares how many of them are finished.
// A RETRY takes only the members whose `info` is not 0, and adds `jitter` to their diagonals.
template <bool RETRY>
__device__ inline void factor_square(const Scalar* input, const Layout& from, Scalar* work, Index count, Index n,
                                     int* counters, const int* info = nullptr, Real jitter = 0) {
  extern __shared__ Line lines[];  // N of them
  __shared__ Real scales[N];

  const int squares = (n + N - 1) / N;
  const Job job(draw_ticket(counters), count, squares);
  if (RETRY && !info[job.member]) return;
  const Index top = Index(job.down) * N, left = Index(job.across) * N;
  const int height = min(Index(N), n - top), width = min(Index(N), n - left);
  const bool on_diagonal = job.down == job.across;
  int* const own_row = counters + 1 + job.member * squares + job.down;
  int* const pivot_row = counters + 1 + job.member * squares + job.across;
  input += from.offset(job.member) + top * from.row + left * from.column;
  work += job.member * n * n;

  Tile tile;
  if (on_diagonal) tile.load<Shape::TRIANGLE>(input, from.row, from.column, height);
  else tile.load<Shape::SQUARE>(input, from.row, from.column, height);
  if (RETRY && on_diagonal) tile.add_to_diagonal(jitter);

  int finished = 0;
  const auto fetch_slab = [&](int slab) {
    if (slab * DEPTH / N >= finished) finished = await(own_row, pivot_row, slab * DEPTH / N + 1);
    Line* buffer = lines + slab % 2 * 2 * DEPTH;
    const Scalar* columns = work + Index(slab) * DEPTH * n;
    fetch<DEPTH>(buffer, columns + top, n, height);
    fetch<DEPTH>(buffer + DEPTH, columns + left, n, width);
  };
  const int slabs = left / DEPTH;
  if (slabs) fetch_slab(0);
  for (int slab = 0; slab < slabs; ++slab) {
    finish_copies();
    __syncthreads();
    if (slab + 1 < slabs) fetch_slab(slab + 1);
    Line* buffer = lines + slab % 2 * 2 * DEPTH;
#pragma unroll 8
    for (int k = 0; k < DEPTH; ++k) tile.subtract<Shape::SQUARE>(buffer[k], buffer[DEPTH + k]);
  }

  Scalar* const result = work + left * n + top;
  if (on_diagonal) {
    tile.factor();
    tile.store<Shape::TRIANGLE>(result, 1, n, height);
  } else {
    await(pivot_row, pivot_row, job.across + 1);
    fetch<N>(lines, work + left * n + left, n, N);
    finish_copies();
    __syncthreads();
    if (threadIdx.x < N) scales[threadIdx.x] = reciprocal(real(lines[threadIdx.x][threadIdx.x]));
    __syncthreads();
    tile.each_column([&](int b, int owner) {
      const int k = Q * b + owner;
      Line& column = tile.line(k);
      const Real scale = scales[k];
      if (tile.q == owner) {
#pragma unroll
        for (int a = 0; a < ROWS; ++a) column.at_row(tile.p, a) = tile.at[a][b] = times(tile.at[a][b], scale);
      }
      sync_group();
      tile.subtract<Shape::SQUARE>(column, lines[k], b, owner);
    });
    tile.store<Shape::SQUARE>(result, 1, n, height);
  }

  __syncthreads();
  if (threadIdx.x == 0) release(own_row, job.across + 1);
}
