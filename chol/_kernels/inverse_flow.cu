// The inverse of L L^H at any order, as V V^H with V = L^-H, each in one launch.
//
// Thread mapping: flow.cuh. V is upper triangular, so only those squares are solved for, diagonal by diagonal, and
// each sum starts at the diagonal.
//
// Memory plan: V is dense and column-major, with columns of zeros up to a whole number of squares.
#include "flow.cuh"
#include "tickets.cuh"

// `counters` starts as zeros: the next ticket, then the flags.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
invert_factor(const Scalar* factors, LAYOUT layout, Scalar* v, Index count, Index n, int* counters) {
  extern __shared__ PaddedLine lines[];
  const int squares = (n + N - 1) / N;
  const Job job(draw_ticket(counters), count, squares);
  const int distance = job.across, down = job.down - distance;
  const Index top = Index(down) * N, left = Index(job.down) * N;
  const int height = min(Index(N), n - top), width = min(Index(N), n - left);
  int* const flags = counters + 1 + (job.member * squares + down) * squares;
  v += (job.member * squares * N + top) * n + top;
  factors += layout.offset(job.member) + left * layout.row + top * layout.column;
  const Strip triangle{factors, layout.row, layout.column, width};

  Tile tile(width);
  tile.transform([&](int i, int j, Scalar) { return from_real(i == j && !distance ? 1 : 0); });
  subtract_earlier<Shape::SQUARE, true>(tile, lines, {v, 1, n, height}, triangle, flags, distance);
  divide<true>(tile, lines, triangle, left - top, [](Scalar pivot) { return reciprocal(real(pivot)); });
  tile.store<Shape::SQUARE>(v + (left - top) * n, 1, n, height);
  __syncthreads();
  if (threadIdx.x == 0) release(flags + distance, 1);
}

// The longest sums go first. A square is written with its mirror image, so that the result is exactly Hermitian.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
multiply_inverses(const Scalar* v, Scalar* x, LAYOUT to, Index count, Index n) {
  extern __shared__ PaddedLine lines[];
  const int squares = (n + N - 1) / N;
  const Index member = blockIdx.x % unsigned(count);
  int down = 0, across = blockIdx.x / unsigned(count);
  while (across > down) across -= ++down;
  const Index top = Index(down) * N, left = Index(across) * N;
  const int height = min(Index(N), n - top), width = min(Index(N), n - left);
  v += (member * squares * N + top) * n;
  x += to.offset(member);
  Scalar* const own = x + top * to.row + left * to.column;

  Tile tile(width);
  tile.transform([](int, int, Scalar) { return from_real(0); });
  subtract_earlier<Shape::SQUARE, true>(tile, lines, {v + top, 1, n, height}, {v + left, 1, n, width}, nullptr,
                                        squares - down);
  tile.transform([](int, int, Scalar entry) { return minus(from_real(0), entry); });
  if (down == across) return tile.store<Shape::TRIANGLE, Above::CONJUGATES>(own, to.row, to.column, height);
  tile.store<Shape::SQUARE>(own, to.row, to.column, height);
  tile.transform([](int, int, Scalar entry) { return conj(entry); });
  tile.store<Shape::SQUARE>(x + left * to.row + top * to.column, to.column, to.row, height);
}
