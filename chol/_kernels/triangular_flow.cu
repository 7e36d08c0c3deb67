// T x = b, or with CONJUGATED conj(T) x = b, for a lower triangle with any diagonal and many right-hand sides.
//
// Thread mapping and memory plan: flow.cuh, on the transposes of x and b.
#include "flow.cuh"

// `counters` starts as zeros: the next ticket, then the flags. A triangle of one square needs neither.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
triangular_flow(const Scalar* triangles, LAYOUT layout, const Scalar* b, LAYOUT from, Scalar* x, LAYOUT to,
                Index count, Index n, Index columns, Index is_unit, int* counters) {
  extern __shared__ PaddedLine lines[];
  const int squares = (n + N - 1) / N;
  const unsigned strips = (columns + N - 1) / N, all = count * strips;
  const unsigned ticket = squares > 1 ? draw_ticket(counters) : blockIdx.x;
  const int across = ticket / all;
  const Index member = ticket % all / strips, top = Index(ticket % strips) * N, left = Index(across) * N;
  const int height = min(Index(N), columns - top), width = min(Index(N), n - left);
  int* const flags = counters + 1 + Index(ticket % all) * squares;
  x += to.offset(member) + top * to.column;
  const Strip triangle{triangles + layout.offset(member) + left * layout.row, layout.row, layout.column, width};

  Tile tile(width);
  load_square(tile, b + from.offset(member) + top * from.column + left * from.row, from.column, from.row, height);
  subtract_earlier<Shape::SQUARE, CONJUGATED>(tile, lines, {x, to.column, to.row, height}, triangle, flags, across);
  divide<CONJUGATED>(tile, lines, triangle, left, [&](Scalar pivot) { return reciprocal_unless(is_unit, pivot); });
  tile.store<Shape::SQUARE>(x + left * to.row, to.column, to.row, height);
  if (across + 1 == squares) return;
  __syncthreads();
  if (threadIdx.x == 0) release(flags + across, 1);
}
