// The blocked factorization in float64, with its updates on the tensor cores of sm_90 and later.
//
// It relies on their adding products one after another, each as an IEEE fused multiply-add, to give the bits of
// blocked.cu. All but the updates is blocked.cuh.
//
// Thread mapping: the warps tile the square. In each 16 x 8 part, lane 4 g + t holds columns 2 t and 2 t + 1 of
// rows g and g + 8. The sums come from a `Tile` and go back to it through shared memory.
//
// Memory plan: a slab's columns are dense, with the rows of each permuted so that the four columns of a product
// fall in different banks.
#include "blocked.cuh"

static_assert(sizeof(Real) == 8 && !COMPLEX && GROUP % 32 == 0);

struct CoreUpdates {
  static constexpr int WARPS = GROUP / 32, WARPS_DOWN = WARPS >= 8 && N >= 64 ? 4 : WARPS >= 2 ? 2 : 1;
  static constexpr int HEIGHT = N / WARPS_DOWN, WIDTH = N / (WARPS / WARPS_DOWN);
  static_assert(HEIGHT % 16 == 0 && WIDTH % 8 == 0);

  double at[HEIGHT / 8][WIDTH / 8][2];
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const int top = threadIdx.x / 32 % WARPS_DOWN * HEIGHT, left = threadIdx.x / 32 / WARPS_DOWN * WIDTH;

  __device__ static double& entry(Line* columns, int k, int i) {
    return reinterpret_cast<double*>(columns)[k * N + (i ^ (k & 3) * 4)];
  }

  __device__ void begin(Tile& tile, Line* lines) {
    tile.transform([&](int i, int j, double value) { return lines[j][i] = value; });
    __syncthreads();
    each([&](int i, int j, double& own) { own = lines[j][i]; });
    __syncthreads();
  }

  __device__ void end(Tile& tile, Line* lines) {
    __syncthreads();
    each([&](int i, int j, double& own) { lines[j][i] = own; });
    __syncthreads();
    tile.transform([&](int i, int j, double) { return lines[j][i]; });
  }

  __device__ void subtract(Tile&, Line* own, Line* pivot) {
#pragma unroll
    for (int k = 0; k < DEPTH; k += 4) subtract_four(own, pivot, k);
  }

 private:
  // Row `first` + 8 a + g of column k + t. Two addresses and constant offsets serve all of them.
  __device__ double operand(Line* columns, int k, int first, int a) const {
    return (&entry(columns, t, first + a % 2 * 8 + g))[k * N + a / 2 * 16];
  }

  __device__ void subtract_four(Line* own, Line* pivot, int k) {
    double rows[HEIGHT / 8];
#pragma unroll
    for (int a = 0; a < HEIGHT / 8; ++a) rows[a] = negated(operand(own, k, top, a));
#pragma unroll
    for (int b = 0; b < WIDTH / 8; ++b) {
      const double column = operand(pivot, k, left, b);
#pragma unroll
      for (int a = 0; a < HEIGHT / 8; a += 2)
        asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+d"(at[a][b][0]), "+d"(at[a][b][1]), "+d"(at[a + 1][b][0]), "+d"(at[a + 1][b][1])
            : "d"(rows[a]), "d"(rows[a + 1]), "d"(column));
    }
  }

  template <typename Visit>
  __device__ void each(Visit visit) {
#pragma unroll
    for (int a = 0; a < HEIGHT / 8; ++a) {
#pragma unroll
      for (int c = 0; c < WIDTH / 4; ++c) visit(top + 8 * a + g, left + c / 2 * 8 + 2 * t + c % 2, at[a][c / 2][c % 2]);
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
blocked(const Scalar* input, LAYOUT from, Scalar* work, Index count, Index n, int* counters) {
  factor_square<false, CoreUpdates>(input, from, work, count, n, counters);
}
