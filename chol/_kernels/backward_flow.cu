// Cholesky's backward at any order, in the blocked form of Murray (arXiv:1602.07527): 2 n^3 / 3 operations.
//
// It finds the Hermitian X with tril(T X) = F, as congruence.cuh does. Above the diagonal, that reads X T^H = F^H,
// an ordinary triangular solve, whose squares are written with their mirror images for later squares to use. What
// is left for a square on the diagonal is the same problem at order N.
//
// Thread mapping and memory plan: flow.cuh. In each column of squares, the one on the diagonal goes last.
#include "congruence.cuh"
#include "flow.cuh"

// `counters` starts as zeros: the next ticket, then the flags.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
backward_flow(const Scalar* factors, LAYOUT layout, const Scalar* cotangents, LAYOUT from, Scalar* x, LAYOUT to,
              Index count, Index n, int* counters) {
  extern __shared__ PaddedLine lines[];
  static_assert(2 * sizeof(Shares) <= N * sizeof(PaddedLine));
  unsigned ticket = draw_ticket(counters);
  const unsigned members = count;
  int across = 0;
  while (ticket >= members * (across + 1)) ticket -= members * ++across;
  const int down = ticket / members, squares = (n + N - 1) / N;
  const Index member = ticket % members, top = Index(down) * N, left = Index(across) * N;
  const int width = min(Index(N), n - left);
  int* const flags = counters + 1 + member * squares * squares;
  factors += layout.offset(member) + left * layout.row;
  cotangents += from.offset(member) + left * from.row + top * from.column;
  x += to.offset(member);
  const Strip triangle{factors, layout.row, layout.column, width};
  const Strip earlier{x + top * to.row, to.row, to.column, down < across ? N : width};

  Tile tile(width);
  if (down < across) {
    load_square(tile, cotangents, from.column, from.row, N);
    tile.transform([](int, int, Scalar entry) { return times(conj(entry), Real(0.5)); });
    subtract_earlier<Shape::SQUARE, true>(tile, lines, earlier, triangle, flags + down * squares, across);
    divide<true>(tile, lines, triangle, left, [](Scalar pivot) { return reciprocal(real(pivot)); });
    tile.store<Shape::SQUARE>(x + top * to.row + left * to.column, to.row, to.column, N);
    tile.transform([](int, int, Scalar entry) { return conj(entry); });
    tile.store<Shape::SQUARE>(x + left * to.row + top * to.column, to.column, to.row, N);
  } else {
    Tile t(width), f(width);
    t.load<Shape::TRIANGLE>(factors + left * layout.column, layout.row, layout.column, width);
    f.load<Shape::TRIANGLE>(cotangents, from.row, from.column, width);
    halve(f);
    subtract_earlier<Shape::TRIANGLE, true>(f, lines, triangle, earlier, flags + down * squares, across);
    solve_congruence(tile, t, f, reinterpret_cast<Shares*>(lines));
    tile.store<Shape::TRIANGLE, Above::CONJUGATES>(x + left * (to.row + to.column), to.row, to.column, width);
  }

  __syncthreads();
  if (threadIdx.x < 2) release(flags + (threadIdx.x ? down * squares + across : across * squares + down), 1);
}
