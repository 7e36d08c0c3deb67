// T x = b, for a large lower triangle with any diagonal, and few right-hand sides.
//
// Thread mapping and memory plan: relay.cuh.
#include "relay.cuh"

struct AnyTriangle : Triangle<false> {
  bool is_unit;

  __device__ Row divide(const Square& square, Row own, int top) const {
    return substitute(square, own, reciprocal_unless(is_unit || top + lane >= n, square[lane][lane]));
  }
};

// With `conjugate`, the system is conj(T) x = b.
extern "C" __global__ void __launch_bounds__(BAND)
triangular_relay(const Scalar* triangles, LAYOUT layout, const Scalar* b, LAYOUT from, Scalar* output, LAYOUT to,
                 Index count, Index n, Index columns, Index is_unit, Word* boards, unsigned* tickets,
                 Index conjugate) {
  const Task task(tickets, count, columns);
  const AnyTriangle triangle{{triangles + layout.offset(task.member), layout.row, layout.column, int(n)}, is_unit != 0};
  const int i = task.top + threadIdx.x, width = i < n ? min(Index(WIDTH), columns - task.first) : 0;
  b += from.offset(task.member) + i * from.row + task.first * from.column;
  Row own{};
#pragma unroll
  for (int c = 0; c < WIDTH; ++c)
    if (c < width) own.at[c] = conjugate ? conj(b[c * from.column]) : b[c * from.column];
  own = relay(triangle, task.top, own, task.board(boards, n));
  output += to.offset(task.member) + i * to.row + task.first * to.column;
#pragma unroll
  for (int c = 0; c < WIDTH; ++c)
    if (c < width) output[c * to.column] = conjugate ? conj(own.at[c]) : own.at[c];
}
