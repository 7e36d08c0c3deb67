// The relay solve: forward and back substitution with a large factor, in a launch each.
//
// Thread mapping and memory plan: relay.cuh.
#include "relay.cuh"

// Posts the solution of L y = b on `boards`. With `conjugate`, the whole system is conj(L L^H) x = b.
extern "C" __global__ void __launch_bounds__(BAND)
relay_forward(const Scalar* factors, LAYOUT layout, const Scalar* b, LAYOUT b_layout, Word* boards,
              unsigned* tickets, Index count, Index n, Index columns, Index conjugate) {
  const Task task(tickets, count, columns);
  const Triangle<false> triangle{factors + layout.offset(task.member), layout.row, layout.column, int(n)};
  const int i = task.top + threadIdx.x;
  b += b_layout.offset(task.member) + i * b_layout.row + task.first * b_layout.column;
  Row own;
#pragma unroll
  for (int c = 0; c < WIDTH; ++c) {
    const Scalar value = i < n && task.first + c < columns ? b[c * b_layout.column] : from_real(0);
    own.at[c] = conjugate ? conj(value) : value;
  }
  relay(triangle, task.top, own, task.board(boards, n));
}

// Solves L^H x = y, with y on `forward`. The output is dense and column-major.
extern "C" __global__ void __launch_bounds__(BAND)
relay_backward(const Scalar* factors, LAYOUT layout, Word* forward, Scalar* output, Word* boards,
               unsigned* tickets, Index count, Index n, Index columns, Index conjugate) {
  const Task task(tickets, count, columns);
  const Triangle<true> triangle{factors + layout.offset(task.member), layout.row, layout.column, int(n)};
  const int i = triangle.place(task.top + threadIdx.x);
  const Row y = i >= 0 ? task.board(forward, n).read(i) : Row{};
  const Row x = relay(triangle, task.top, y, task.board(boards, n));
  output += (task.member * columns + task.first) * n + i;
#pragma unroll
  for (int c = 0; c < WIDTH; ++c)
    if (i >= 0 && task.first + c < columns) output[c * n] = conjugate ? conj(x.at[c]) : x.at[c];
}
