// The blocked factorization in float64, with its updates on tensor cores. It gives the bits of blocked.cu.
//
// Thread mapping: a block computes one square of the factor (square.cuh), left-looking, a strip to each warp.
//
// Memory plan: as in blocked.cuh. Shared memory holds `Panel`s: first STAGES pairs of slabs, and then all the
// panels of the diagonal square, and one more for the rows that were just solved.
#include "doubles.cuh"
#include "square.cuh"

static_assert(sizeof(Scalar) == 8 && !COMPLEX && DEPTH == PANEL);

// The padding puts the four columns of a product in different banks.
struct alignas(16) Panel {
  double columns[PANEL][SIDE + 4];

  // The whole block starts copying it from column-major memory. Rows beyond the matrix repeat its last one.
  __device__ void fetch(const double* source, Index n, int height) {
    const int i = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
    source += first * n + min(i, height - 1);
#pragma unroll
    for (int k = 0; k < PANEL; k += 2, source += 2 * n) start_copy(&columns[first + k][i], source);
  }
};

// A strip's rows of a panel, negated, as the tensor cores take them.
struct Rows {
  double at[PANEL / 4][2];

  __device__ Rows(const Strip& strip, const Panel& panel) {
#pragma unroll
    for (int i = 0; i < PANEL / 2; ++i)
      at[i / 2][i % 2] = negated(panel.columns[i / 2 * 4 + strip.t][strip.row(i % 2)]);
  }

  // Subtracts from 8 COUNT columns the products with as many rows of `pivot`, from row `first`.
  template <int COUNT>
  __device__ void subtract(const Strip& strip, Sums* sums, const Panel& pivot, int first) const {
#pragma unroll
    for (int k = 0; k < PANEL / 4; ++k) {
      const double* column = &pivot.columns[4 * k + strip.t][first + strip.g];
#pragma unroll
      for (int b = 0; b < COUNT; ++b) multiply(sums[b].at[0], sums[b].at[1], at[k][0], at[k][1], column[8 * b]);
    }
  }
};

struct Slabs {
  Panel* const stages;
  const double* const work;
  const Index n;
  const Square& square;

  __device__ static void order_with_copy_engine() {}

  __device__ void fetch(int slab) const {
    Panel* pair = stages + slab % STAGES * 2;
    pair[0].fetch(work + slab * n * PANEL + square.top, n, square.height);
    if (!square.on_diagonal) pair[1].fetch(work + slab * n * PANEL + square.left, n, SIDE);
    commit_copies();
  }

  __device__ void subtract(Strip& strip, int slab, int later) const {
    finish_all_but(later);
    __syncthreads();
    const Panel* pair = stages + slab % STAGES * 2;
    Rows(strip, pair[0]).subtract<SIDE / 8>(strip, strip.sums, pair[!square.on_diagonal], 0);
  }
};

// Factors the strip's panel, which lies on the diagonal, with the arithmetic of tile.cuh.
__device__ inline void factor(Strip& strip, int height) {
#pragma unroll
  for (int k = 0; k < PANEL; ++k) {
    const double pivot = strip.pivot(k, height), own[] = {strip.entry(0, strip.g, k), strip.entry(1, strip.g, k)};
    Sums others = strip.transposed(k);
    const double diagonal = root(pivot), scale = reciprocal(diagonal);
#pragma unroll
    for (int c = 0; c < 4; ++c) others.at[c / 2][c % 2] = times(others.at[c / 2][c % 2], scale);
#pragma unroll
    for (int h = k / 8; h < 2; ++h) {
      const double x = times(own[h], scale);
      if (strip.holds(k)) strip.sums[k / 8].at[h][k % 2] = 8 * h + strip.g == k ? diagonal : x;
      strip.eliminate(h, k, x, others);
    }
  }
}

// `first` is the row of `pivots` at which its diagonal starts.
__device__ inline void solve(Strip& strip, const Panel& pivots, int first) {
  const double scale = reciprocal(pivots.columns[lane() % PANEL][first + lane() % PANEL]);
  const auto others = [&](int k) {
    const double* pair = &pivots.columns[k][first + 2 * strip.t];
    return Sums{{{pair[0], pair[1]}, {pair[8], pair[9]}}};
  };
  strip.solve(others, [&](int k) { return shuffle(scale, k, 32); });
}

// Subtracts a finished panel's share from the `wanted` panels after it, and moves them down.
__device__ inline void advance(Strip& strip, const Rows finished, const Panel& pivots, int panel, int wanted) {
#pragma unroll
  for (int ahead = 0; ahead < PANELS - 1; ++ahead) {
    if (ahead >= wanted) break;
    Sums* sums = strip.sums + 2 * ahead;
    sums[0] = sums[2], sums[1] = sums[3];
    finished.subtract<2>(strip, sums, pivots, PANEL * (panel + 1 + ahead));
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
blocked(const double* input, LAYOUT from, double* work, Index count, Index n, int* counters) {
  extern __shared__ Panel panels[];
  const Square square(counters, count, n, (n + SIDE - 1) / SIDE);
  work += square.member * n * n;

  Strip strip;
  strip.load(input + square.offset(from), from, square.height, square.on_diagonal);
  square.subtract_slabs(strip, Slabs{panels, work, n, square});

  work += square.left * n;
#pragma unroll 1
  for (int panel = 0, fetched = 0; panel < square.panels; ++panel) {
    if (!square.on_diagonal && panel == fetched) {
      for (const int ready = square.await_pivots(panel); fetched < ready; ++fetched)
        panels[fetched].fetch(work + fetched * n * PANEL + square.left, n, SIDE);
      finish_copies();
      __syncthreads();
    }
    Panel &pivots = panels[panel], &own = panels[square.on_diagonal ? panel : PANELS];
    const auto share = [&](int h, int j, double entry) { own.columns[j][strip.row(h)] = entry; };
    const bool has_pivots = square.has_pivots(strip, panel), is_below = square.is_below(strip, panel);
    if (has_pivots) factor(strip, square.height), strip.each_in_panel(share);
    if (square.on_diagonal) __syncthreads();
    else __syncwarp();
    if (is_below) solve(strip, pivots, PANEL * panel), strip.each_in_panel(share);
    if (has_pivots || is_below) {
      double* const columns = work + panel * n * PANEL + square.top;
      strip.each_in_panel([&](int h, int j, double entry) {
        if (square.holds(strip.row(h), PANEL * panel + j)) columns[j * n + strip.row(h)] = entry;
      });
    }
    if (square.on_diagonal) __syncthreads();
    else __syncwarp();
    if (has_pivots && lane() == 0) square.report(panel + 1);
    if (is_below) advance(strip, Rows(strip, own), pivots, panel, square.after(strip, panel));
  }

  __syncthreads();
  if (!square.on_diagonal && threadIdx.x == 0) square.report(PANELS);
}
