// The fused factorization, tried again with each jitter in turn until it succeeds.
//
// Thread mapping and memory plan: tile.cuh. A warp goes round together, so a matrix that has succeeded repeats its
// last try while another in its warp needs more. Nothing is written before the end.
#include "jitters.cuh"
#include "tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
jitter(const Scalar* input, LAYOUT from, Scalar* output, LAYOUT to, Index count, int* info, Real* used,
       JITTERS jitters, Index order) {
  Tile tile(order);
  const Index member = Index(blockIdx.x) * MATRICES + tile.slot;
  const int height = MATRICES == 1 || member < count ? tile.n : 0;
  int turn = 0, valid_rows;
  bool again;
  do {
    tile.load<Shape::TRIANGLE>(input + from.offset(member), from.row, from.column, height);
    tile.add_to_diagonal(jitters.values[turn]);
    tile.factor();
    valid_rows = tile.first_bad_pivot();
    again = valid_rows < tile.n && turn < jitters.last;
    turn += again;
  } while (__any_sync(~0u, again));
  if (height && tile.leads()) {
    info[member] = valid_rows == tile.n ? 0 : valid_rows + 1;
    used[member] = jitters.values[turn];
  }
  tile.store<Shape::TRIANGLE, Above::ZEROS>(output + to.offset(member), to.row, to.column, height, valid_rows);
}
