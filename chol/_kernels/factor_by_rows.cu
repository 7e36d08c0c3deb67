// factor.cu for a row-major result, which a tile's own stores would write a few bytes at a time.
//
// Thread mapping: tile.cuh, with a warp or more to a matrix.
//
// Memory plan: the factor leaves through shared memory, P rows at a time, and each warp writes along a row.
#include "tile.cuh"

constexpr int WARPS = GROUP / 32, RUNS = (N + 31) / 32;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
factor_by_rows(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, int* info, Index order) {
  static_assert(EXACT && WARPS && P % WARPS == 0);
  __shared__ Scalar bands[MATRICES][P][32 * RUNS + 32 / P];
  Tile tile(order);
  const Index member = Index(blockIdx.x) * MATRICES + tile.slot;
  if (MATRICES > 1 && member >= count) return;
  tile.load<Shape::TRIANGLE>(input + from.offset(member), from.row, from.column, N);
  tile.factor();
  const int valid_rows = tile.first_bad_pivot();
  if (tile.leads()) info[member] = valid_rows == N ? 0 : valid_rows + 1;

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % WARPS;
  auto& band = bands[tile.slot];
  output += to.offset(member) + warp * to.row + lane;
#pragma unroll
  for (int a = 0; a < ROWS; ++a) {
#pragma unroll
    for (int b = 0; b < COLUMNS; ++b)
      if (a >= first_row(b)) band[tile.p][tile.q + Q * b] = tile.at[a][b];
    sync_group();
#pragma unroll
    for (int r = 0; r < P; r += WARPS, output += WARPS * to.row) {
#pragma unroll
      for (int run = 0; run < RUNS; ++run) {
        const int i = P * a + r + warp, j = 32 * run + lane;
        Scalar value = from_real(0);
        if (32 * run < P * (a + 1) && j <= i) value = i < valid_rows ? band[r + warp][j] : not_a_number();
        if (i < N && j < N) output[32 * run] = value;
      }
    }
    sync_group();
  }
}
