// A lower triangle of order N, held in the registers of a group of P x Q threads.
//
// Thread mapping: cyclic in both directions, so that all threads stay busy as the active corner shrinks.
// Thread (p, q) holds entry (p + P a, q + Q b) in at[a][b], for those (a, b) that reach the lower triangle
// in some thread. Entries above the diagonal or beyond N hold junk, which never flows into a real entry.
// Q divides P, and P divides 32. A block holds MATRICES groups, or one if the group is wider than a warp.
//
// Memory plan: each entry is read once and written once. With STAGED, the whole block moves its matrices
// through shared memory, which coalesces the accesses of small ones; otherwise threads address global memory
// themselves. A matrix is wholly read before any of it is written, so the output may be the input.
#pragma once
#include "layout.cuh"
#include "scalar.cuh"

constexpr int GROUP = P * Q, THREADS = GROUP * MATRICES;
constexpr int ROWS = (N + P - 1) / P, COLUMNS = (N + Q - 1) / Q;
static_assert(P % Q == 0 && 32 % P == 0 && THREADS % 32 == 0 && (GROUP <= 32 || MATRICES == 1));

__device__ constexpr int first_row(int b) { return Q * b / P; }

__device__ inline void sync_group() {
  if constexpr (GROUP > 32) __syncthreads();
  else if constexpr (GROUP > 1) __syncwarp();
}

// A vector of N entries that a group shares. Those of one thread lie together, for 16-byte accesses, and the
// threads' parts start an odd number of such accesses apart, which keeps them in different banks.
struct alignas(16) Line {
  static constexpr int PACK = 16 / sizeof(Scalar);
  Scalar entries[P][((ROWS + PACK - 1) / PACK | 1) * PACK];

  __device__ Scalar& at_row(int p, int a) { return entries[p][a]; }
  __device__ Scalar& at_column(int q, int b) { return entries[q + Q * b % P][first_row(b)]; }
};

enum class Above { ZEROS, CONJUGATES };

struct Tile {
  Scalar at[ROWS][COLUMNS];
  const int p = threadIdx.x % P, q = threadIdx.x / P % Q, slot = MATRICES > 1 ? threadIdx.x / GROUP : 0;
  const Index member = Index(blockIdx.x) * MATRICES + slot, count;

  __device__ explicit Tile(Index count) : count(count) {}

  __device__ bool exists() const { return MATRICES == 1 || member < count; }
  __device__ bool leads() const { return p == 0 && q == 0; }

  // The line for step k. Two alternate, so that one barrier a step is enough. A lone thread keeps its own.
  __device__ Line& line(int k, Line& own) const {
    if constexpr (GROUP == 1) {
      return own;
    } else {
      __shared__ Line lines[2][MATRICES];
      return lines[k & 1][slot];
    }
  }

  // Calls visit(i, entry) for each diagonal entry that this thread holds.
  template <typename Visit>
  __device__ void each_diagonal(Visit visit) const {
#pragma unroll
    for (int b = 0; b < COLUMNS; ++b) {
      const int j = q + Q * b;
      if (j < N && j % P == p) visit(j, real(at[first_row(b)][b]));
    }
  }

  // The 0-based position of the first diagonal entry that is not finite and positive, or N.
  __device__ int first_bad_pivot() const {
    __shared__ int first[MATRICES];
    if (leads()) first[slot] = N;
    sync_group();
    each_diagonal([&](int j, Real pivot) {
      if (!is_good_pivot(pivot)) atomicMin(&first[slot], j);
    });
    sync_group();
    return first[slot];
  }

  __device__ void load(const Scalar* source, const Layout& layout) {
    if constexpr (STAGED) {
      each_staged(layout, [&](Scalar& staged, Index offset, bool lower) {
        if (lower) start_copy(&staged, source + offset);
      });
      finish_copies();
      __syncthreads();
      gather(stage() + slot * STAGE_SIZE, PITCH, 1);
    } else {
      gather(source + layout.offset(member), layout.row, layout.column);
    }
  }

  // Writes the whole matrix. Rows of the triangle from `valid_rows` on become NaN.
  template <Above ABOVE>
  __device__ void store(Scalar* target, const Layout& layout, int valid_rows) const {
    if constexpr (STAGED) {
      scatter<ABOVE>(stage() + slot * STAGE_SIZE, PITCH, 1, valid_rows);
      each_staged(layout, [&](Scalar& staged, Index offset, bool) { target[offset] = staged; });
    } else {
      scatter<ABOVE>(target + layout.offset(member), layout.row, layout.column, valid_rows);
    }
  }

 private:
  static constexpr int PITCH = N | 1, STAGE_SIZE = N * PITCH | 1;  // odd, against bank conflicts

  __device__ static Scalar* stage() {
    __shared__ Scalar matrices[STAGED ? MATRICES * STAGE_SIZE : 1];
    return matrices;
  }

  // After a barrier, walks the block's matrices in the order of their memory, all threads together.
  template <typename Visit>
  __device__ void each_staged(const Layout& layout, Visit visit) const {
    __shared__ Index offsets[MATRICES];
    if (leads()) offsets[slot] = layout.offset(member);
    __syncthreads();
    const unsigned elements = min(Index(MATRICES), count - Index(blockIdx.x) * MATRICES) * N * N;
    const bool by_rows = layout.by_rows();
#pragma unroll 8
    for (unsigned step = 0; step < (MATRICES * N * N + THREADS - 1) / THREADS; ++step) {
      const unsigned element = step * THREADS + threadIdx.x % THREADS;
      const unsigned matrix = element / (N * N), outer = element / N % N, inner = element % N;
      const unsigned i = by_rows ? outer : inner, j = by_rows ? inner : outer;
      if (element < elements) {
        const Index offset = offsets[matrix] + i * layout.row + j * layout.column;
        visit(stage()[matrix * STAGE_SIZE + i * PITCH + j], offset, i >= j);
      }
    }
  }

  // Entries that are not read make up an identity, whose pivots are quick to take roots of.
  template <typename Stride>
  __device__ void gather(const Scalar* matrix, Stride row, Stride column) {
    matrix += p * row + q * column;
#pragma unroll
    for (int a = 0; a < ROWS; ++a) {
#pragma unroll
      for (int b = 0; b < COLUMNS; ++b) {
        if (a < first_row(b)) continue;
        const int i = p + P * a, j = q + Q * b;
        const bool read = exists() && i < N && j <= i;
        at[a][b] = read ? matrix[P * a * row + Q * b * column] : from_real(i == j ? Real(1) : Real(0));
      }
    }
  }

  template <Above ABOVE, typename Stride>
  __device__ void scatter(Scalar* matrix, Stride row, Stride column, int valid_rows) const {
    if (!exists()) return;
    Scalar* own = matrix + p * row + q * column;
    Scalar* mirrored = matrix + p * column + q * row;
#pragma unroll
    for (int b = 0; b < COLUMNS; ++b) {
#pragma unroll
      for (int a = 0; a < ROWS; ++a) {
        const int i = p + P * a, j = q + Q * b;
        if (i >= N || j >= N) continue;
        const bool lower = a >= first_row(b) && j <= i;
        Scalar value = from_real(0);
        if (lower) value = i >= valid_rows ? not_a_number() : i == j ? from_real(real(at[a][b])) : at[a][b];
        if (lower || ABOVE == Above::ZEROS) own[P * a * row + Q * b * column] = value;
        if (lower && i != j && ABOVE == Above::CONJUGATES) mirrored[P * a * column + Q * b * row] = conj(value);
      }
    }
  }
};
