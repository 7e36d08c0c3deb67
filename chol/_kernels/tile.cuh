// A square of order n <= N, held in the registers of a group of P x Q threads.
//
// Thread mapping: cyclic in both directions, so that all threads stay busy as the active corner shrinks.
// Thread (p, q) holds entry (p + P a, q + Q b) in at[a][b]. Registers are indexed by constants, so loops over a
// and b are unrolled, and those of a triangle's other half are never allocated. Entries above the diagonal or
// beyond n hold junk, which never flows into a real entry. Q divides P, and P divides 32. A block holds
// MATRICES groups, or one if the group is wider than a warp.
//
// With EXACT, n is the constant N. Otherwise it is given at run time, which is slower and gives the same bits.
//
// Memory plan: threads address global memory themselves, and a warp covers a patch of the matrix, so that L1
// serves either order well. A square is wholly read before any of it is written: the output may be the input.
#pragma once
#include "layout.cuh"
#include "scalar.cuh"

constexpr int GROUP = P * Q, THREADS = GROUP * MATRICES;
constexpr int ROWS = (N + P - 1) / P, COLUMNS = (N + Q - 1) / Q;
static_assert(P % Q == 0 && 32 % P == 0 && THREADS % 32 == 0 && (GROUP <= 32 || MATRICES == 1));

// The first a at which at[a][b] is on or below the diagonal in some thread.
__device__ constexpr int first_row(int b) { return Q * b / P; }

__device__ inline void sync_group() {
  if constexpr (GROUP > 32) __syncthreads();
  else __syncwarp();
}

// A vector of N entries that a group shares. Those of one thread lie together, for 16-byte accesses, and the
// threads' parts start an odd number of such accesses apart, which keeps them in different banks.
struct alignas(16) Line {
  static constexpr int PACK = 16 / sizeof(Scalar);
  Scalar entries[P][((ROWS + PACK - 1) / PACK | 1) * PACK];

  __device__ Scalar& operator[](int i) { return entries[i % P][i / P]; }
  __device__ Scalar& at_row(int p, int a) { return entries[p][a]; }
  __device__ Scalar& at_column(int q, int b) { return entries[q + Q * b % P][first_row(b)]; }
};

enum class Shape { TRIANGLE, SQUARE };
enum class Above { UNTOUCHED, ZEROS, CONJUGATES };

struct Tile {
  const int n;
  Scalar at[ROWS][COLUMNS];
  const int p = threadIdx.x % P, q = threadIdx.x / P % Q, slot = MATRICES > 1 ? threadIdx.x / GROUP : 0;

  __device__ explicit Tile(Index order = N) : n(EXACT ? N : order) {}

  __device__ bool leads() const { return p == 0 && q == 0; }

  // The line for step k. Two alternate, so that one barrier a step is enough.
  __device__ Line& line(int k) const {
    __shared__ Line lines[2][MATRICES];
    return lines[k & 1][slot];
  }

  // Calls step(b, owner) for each column Q b + owner in turn. The inner loop stays rolled, to keep the code
  // within the instruction cache.
  template <typename Step>
  __device__ void each_column(Step step) {
#pragma unroll
    for (int b = 0; b < COLUMNS; ++b) {
#pragma unroll 1
      for (int owner = 0; owner < min(Q, n - Q * b); ++owner) step(b, owner);
    }
  }

  // Subtracts left right^H from the columns after Q b + owner, or without CONJUGATE, left right^T.
  template <Shape SHAPE, bool CONJUGATE = true>
  __device__ void subtract(Line& left, Line& right, int b = 0, int owner = -1) {
    Scalar rows[ROWS], columns[COLUMNS];
#pragma unroll
    for (int a = 0; a < ROWS; ++a) rows[a] = left.at_row(p, a);
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) columns[c] = CONJUGATE ? conj(right.at_column(q, c)) : right.at_column(q, c);
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      if (c < b || (c == b && q <= owner)) continue;
#pragma unroll
      for (int a = 0; a < ROWS; ++a)
        if (SHAPE == Shape::SQUARE || a >= first_row(c)) at[a][c] = minus_product(at[a][c], rows[a], columns[c]);
    }
  }

  // Right-looking Cholesky. At step k, the P threads that hold column k divide it by the root of its pivot and
  // share it; then all subtract its outer product. A bad pivot stops nothing: its root is not finite and
  // positive either, and no row depends on a later one, so the diagonal tells afterwards how much is valid.
  __device__ void factor() {
    each_column([&](int b, int owner) {
      const int k = Q * b + owner, top = first_row(b);
      Line& column = line(k);
      if (GROUP <= 32 || threadIdx.x / 32 == owner * P / 32) {
        const Real pivot = shuffle(real(at[top][b]), owner * P + k % P, min(GROUP, 32));
        const Real diagonal = root(pivot), scale = reciprocal(diagonal);
        if (q == owner) {
#pragma unroll
          for (int a = 0; a < ROWS; ++a)
            if (a >= top) column.at_row(p, a) = at[a][b] = times(at[a][b], scale);
          if (p == k % P) at[top][b] = from_real(diagonal);
        }
      }
      sync_group();
      subtract<Shape::TRIANGLE>(column, column, b, owner);
    });
  }

  // Calls visit(i, entry) for each diagonal entry that this thread holds.
  template <typename Visit>
  __device__ void each_diagonal(Visit visit) const {
#pragma unroll
    for (int b = 0; b < COLUMNS; ++b) {
      const int j = q + Q * b;
      if (j < n && j % P == p) visit(j, real(at[first_row(b)][b]));
    }
  }

  // Replaces each entry by change(i, j, entry).
  template <typename Change>
  __device__ void transform(Change change) {
#pragma unroll
    for (int a = 0; a < ROWS; ++a) {
#pragma unroll
      for (int b = 0; b < COLUMNS; ++b) at[a][b] = change(p + P * a, q + Q * b, at[a][b]);
    }
  }

  __device__ void add_to_diagonal(Real shift) {
    transform([&](int i, int j, Scalar entry) { return i == j ? plus(entry, from_real(shift)) : entry; });
  }

  // The 0-based position of the first diagonal entry that is not finite and positive, or n.
  __device__ int first_bad_pivot() const {
    __shared__ int first[MATRICES];
    if (leads()) first[slot] = n;
    sync_group();
    each_diagonal([&](int j, Real pivot) {
      if (!is_good_pivot(pivot)) atomicMin(&first[slot], j);
    });
    sync_group();
    return first[slot];
  }

  // Reads the first `height` rows. The rest become those of an identity, whose roots are quick to take.
  template <Shape SHAPE>
  __device__ void load(const Scalar* matrix, Index row, Index column, int height) {
    matrix += p * row + q * column;
#pragma unroll
    for (int a = 0; a < ROWS; ++a) {
#pragma unroll
      for (int b = 0; b < COLUMNS; ++b) {
        const int i = p + P * a, j = q + Q * b;
        const bool read = i < height && (SHAPE == Shape::SQUARE || (a >= first_row(b) && j <= i));
        at[a][b] = read ? matrix[P * a * row + Q * b * column] : from_real(i == j ? Real(1) : Real(0));
      }
    }
  }

  // Writes the first `height` rows. Those from `valid_rows` on become NaN, except above a triangle.
  template <Shape SHAPE, Above ABOVE = Above::UNTOUCHED>
  __device__ void store(Scalar* matrix, Index row, Index column, int height, int valid_rows = N) const {
    Scalar* own = matrix + p * row + q * column;
    Scalar* mirrored = matrix + p * column + q * row;
#pragma unroll
    for (int b = 0; b < COLUMNS; ++b) {
#pragma unroll
      for (int a = 0; a < ROWS; ++a) {
        const int i = p + P * a, j = q + Q * b;
        if (i >= height || j >= n) continue;
        const bool held = SHAPE == Shape::SQUARE || (a >= first_row(b) && j <= i);
        Scalar value = held ? at[a][b] : from_real(0);
        if (SHAPE == Shape::TRIANGLE && i == j) value = from_real(real(value));
        if (held && i >= valid_rows) value = not_a_number();
        if (held || ABOVE == Above::ZEROS) own[P * a * row + Q * b * column] = value;
        if (held && i != j && ABOVE == Above::CONJUGATES) mirrored[P * a * column + Q * b * row] = conj(value);
      }
    }
  }
};
