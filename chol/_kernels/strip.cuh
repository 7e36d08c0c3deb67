// 16 rows of a 128 x 128 square, held by one warp, and factored or solved a panel of 16 columns at a time.
//
// Thread mapping: that of halves.cuh, so that a finished panel is a tensor core's operand as it lies. A panel is
// computed in IEEE arithmetic, by shuffles. As it updates the later columns they move down the registers, so the
// next panel is always in the first ones, and the loop over panels need not be unrolled.
#pragma once
#include "halves.cuh"
#include "layout.cuh"

constexpr int SIDE = 128, PANEL = 16, PANELS = SIDE / PANEL, THREADS = 32 * PANELS;

// The factor of a diagonal 16 x 16 square: for each column, what each of a row's four lanes needs of it.
struct Pivots {
  Sums columns[PANEL][4];  // as [row / 8][row % 2]
  float reciprocals[PANEL];
};

// The factor of a diagonal 128 x 128 square, as the squares below it need it.
struct Diagonal {
  Pivots pivots[PANELS];
  Core cores[PANELS * (PANELS - 1) / 2][2 * 2];

  __device__ Core* below(int strip, int panel) { return cores[strip * (strip - 1) / 2 + panel]; }
};

static_assert(sizeof(Core) == 256 && sizeof(Diagonal) == 37376, "split.py reserves these sizes");

struct Strip {
  Sums sums[SIDE / 8];
  // Through a shuffle, the compiler knows that the whole warp agrees on it.
  const int number = __shfl_sync(~0u, threadIdx.x / 32, 0), g = lane() / 4, t = lane() % 4;

  __device__ int row(int h) const { return PANEL * number + 8 * h + g; }
  __device__ int column(int b, int e) const { return 8 * b + 2 * t + e; }

  // Reads the first `height` rows, scaled, and of a diagonal square only its triangle. The rest is zero.
  __device__ void load(const float* square, const Layout& from, int height, bool on_diagonal,
                       const float* row_scales, const float* column_scales) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int last = (row(h) >= height ? -1 : on_diagonal ? row(h) : SIDE) - column(0, 0);
      const float* pair = square + row(h) * from.row + column(0, 0) * from.column;
#pragma unroll
      for (int b = 0; b < SIDE / 8; ++b, pair += 8 * from.column) {
#pragma unroll
        for (int e = 0; e < 2; ++e) sums[b].at[h][e] = 8 * b + e <= last ? pair[e * from.column] : 0.0f;
      }
    }
    const float scales[] = {row_scales[row(0)], row_scales[row(1)]};
#pragma unroll
    for (int c = 0; c < SIDE / 4; ++c) {
      const float scale = column_scales[column(c / 2, c % 2)];
#pragma unroll
      for (int h = 0; h < 2; ++h) sums[c / 2].at[h][c % 2] = times(times(sums[c / 2].at[h][c % 2], scales[h]), scale);
    }
  }

  // Factors the panel, which lies on the diagonal, as L D L^T, so that no column waits for a root. A bad pivot
  // spoils only the rows from its own, as in tile.cuh. Rows from `height` on get pivots that are quick to invert.
  __device__ void factor(Pivots& pivots, int height) {
    float own_pivot;
#pragma unroll
    for (int k = 0; k < PANEL; ++k) {
      const float found = entry(k / 8, k % 8, k), pivot = PANEL * number + k < height ? found : 1.0f;
      const float own[] = {entry(0, g, k), entry(1, g, k)};
      Sums others;
#pragma unroll
      for (int c = 0; c < 4; ++c) others.at[c / 2][c % 2] = entry(c / 2, 2 * t + c % 2, k);
      const float scale = reciprocal(pivot);
#pragma unroll
      for (int h = 0; h < 2; ++h) eliminate(h, k, times(own[h], scale), others);
      if (k == 0 || k == lane()) own_pivot = pivot;
    }
    const float own_root = root(own_pivot), own_scale = reciprocal(own_root);
    if (lane() < PANEL) pivots.reciprocals[lane()] = own_scale;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const int k = column(c / 2, c % 2);
      const float diagonal = shuffle(own_root, k, 32), scale = shuffle(own_scale, k, 32);
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        float& held = sums[c / 2].at[h][c % 2];
        pivots.columns[k][g / 2].at[h][g % 2] = held = 8 * h + g == k ? diagonal : times(held, scale);
      }
    }
  }

  // Solves for the panel, which lies below the diagonal, by substitution.
  __device__ void solve(const Pivots& pivots) {
#pragma unroll
    for (int k = 0; k < PANEL; ++k) {
      const Sums others = pivots.columns[k][t];
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        const float x = times(entry(h, g, k), pivots.reciprocals[k]);
        if (t == k % 8 / 2) sums[k / 8].at[h][k % 2] = x;
        eliminate(h, k, x, others);
      }
    }
  }

  // Writes the panel into a column-major square, with each row times its factor.
  __device__ void store(float* square, Index n, int panel, int height, bool on_diagonal,
                        const float (&factors)[2]) const {
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const int j = PANEL * panel + column(c / 2, c % 2);
#pragma unroll
      for (int h = 0; h < 2; ++h)
        if (row(h) < height && (!on_diagonal || j <= row(h)))
          square[j * n + row(h)] = times(sums[c / 2].at[h][c % 2], factors[h]);
    }
  }

  // Subtracts the finished panel's share from the `wanted` panels after it, and moves them down. They go in runs
  // with no branch between, to overlap their products; what that does to further panels is junk.
  __device__ void advance(const Fragment& finished, Diagonal& diagonal, int panel, int wanted) {
#pragma unroll
    for (int ahead = 0; ahead < PANELS - 1; ++ahead) {
      if ((ahead == 0 || ahead % 3 == 1) && ahead >= wanted) break;
      const Core* cores = diagonal.below(min(panel + 1 + ahead, PANELS - 1), panel);
#pragma unroll
      for (int b = 0; b < 2; ++b)
        sums[2 * ahead + b] = minus(sums[2 * ahead + b + 2], product<1>(&finished, cores + 2 * b));
    }
  }

 private:
  // The panel's entry in row 8 h + i and column k.
  __device__ float entry(int h, int i, int k) const { return shuffle(sums[k / 8].at[h][k % 2], 4 * i + k % 8 / 2, 32); }

  // In row 8 h + g, subtracts x times `others` from the panel's columns after k.
  __device__ void eliminate(int h, int k, float x, const Sums& others) {
#pragma unroll
    for (int c = k / 8 * 2; c < 4; ++c) {
      float& later = sums[c / 2].at[h][c % 2];
      if (c / 2 > k / 8 || column(c / 2, c % 2) > k) later = minus_product(later, x, others.at[c / 2][c % 2]);
    }
  }
};
