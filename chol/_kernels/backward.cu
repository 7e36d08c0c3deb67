// Cholesky's backward in one pass: read the factor and its cotangent, write the whole gradient.
//
// Thread mapping and memory plan: congruence.cuh, with a whole matrix in each tile.
#include "congruence.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
backward(const Scalar* factors, LAYOUT layout, const Scalar* cotangents, LAYOUT from, Scalar* output, LAYOUT to,
         Index count, Index order) {
  __shared__ Shares shares[MATRICES][2];
  Tile t(order), f(order), x(order);
  const Index member = Index(blockIdx.x) * MATRICES + x.slot;
  const int height = MATRICES == 1 || member < count ? x.n : 0;
  t.load<Shape::TRIANGLE>(factors + layout.offset(member), layout.row, layout.column, height);
  f.load<Shape::TRIANGLE>(cotangents + from.offset(member), from.row, from.column, height);
  const int valid_rows = t.first_bad_pivot() < x.n ? 0 : x.n;
  halve(f);
  solve_congruence(x, t, f, shares[x.slot]);
  x.store<Shape::TRIANGLE, Above::CONJUGATES>(output + to.offset(member), to.row, to.column, height, valid_rows);
}
