// How split.cu factors a panel on the diagonal, and applies a finished panel to the rest of its strip.
#pragma once
#include "halves.cuh"

// The factor of a diagonal 16 x 16 square: for each column, what each of a row's four lanes needs of it.
struct Pivots {
  Sums columns[PANEL][4];  // as [row / 8][row % 2]
  float reciprocals[PANEL];
};

// The factor of a diagonal square, as the squares below it need it. Both parts are in the order of their panels.
struct Diagonal {
  Pivots pivots[PANELS];
  Core cores[PANELS * (PANELS - 1) / 2][2 * 2];

  __device__ Core* under(int panel) { return cores[0] + 2 * panel * (2 * PANELS - 1 - panel); }
  __device__ Core* below(int strip, int panel) { return under(panel) + 4 * (strip - panel - 1); }
};

static_assert(SIDE == 128 && sizeof(Core) == 256 && sizeof(Diagonal) == 37376, "split.py reserves these sizes");

// Factors the strip's panel as L D L^T, so that no column waits for a root. A bad pivot spoils only the rows from
// its own, as in tile.cuh.
__device__ inline void factor(Strip& strip, Pivots& pivots, int height) {
  float own_pivot;
#pragma unroll
  for (int k = 0; k < PANEL; ++k) {
    const float pivot = strip.pivot(k, height), own[] = {strip.entry(0, strip.g, k), strip.entry(1, strip.g, k)};
    const Sums others = strip.transposed(k);
    const float scale = reciprocal(pivot);
#pragma unroll
    for (int h = k / 8; h < 2; ++h) strip.eliminate(h, k, times(own[h], scale), others);
    if (k == 0 || k == lane()) own_pivot = pivot;
  }
  const float own_root = root(own_pivot), own_scale = reciprocal(own_root);
  if (lane() < PANEL) pivots.reciprocals[lane()] = own_scale;
  strip.each_in_panel([&](int h, int k, float& entry) {
    const float diagonal = shuffle(own_root, k, 32), scale = shuffle(own_scale, k, 32);
    pivots.columns[k][strip.g / 2].at[h][strip.g % 2] = entry = 8 * h + strip.g == k ? diagonal : times(entry, scale);
  });
}

// Subtracts the finished panel's share from the `wanted` panels after it, and moves them down. They go in runs
// with no branch between, to overlap their products; what that does to further panels is junk.
__device__ inline void advance(Strip& strip, const Fragment& finished, Diagonal& diagonal, int panel, int wanted) {
#pragma unroll
  for (int ahead = 0; ahead < PANELS - 1; ++ahead) {
    if ((ahead == 0 || ahead % 3 == 1) && ahead >= wanted) break;
    const Core* cores = diagonal.below(min(panel + 1 + ahead, PANELS - 1), panel);
#pragma unroll
    for (int b = 0; b < 2; ++b)
      strip.sums[2 * ahead + b] = minus(strip.sums[2 * ahead + b + 2], product<1>(&finished, cores + 2 * b));
  }
}
