// The streaming solve: forward and back substitution for a few right-hand sides and a factor of any order.
// The forward half alone, on the columns of the identity, inverts the factor.
//
// Thread mapping: a block takes WIDTH right-hand sides of one matrix. Rows are dealt to its warps in bands of
// 32, a row to a lane. At each step one warp solves its band against the diagonal square, by shuffles; after a
// barrier, every warp subtracts that solution's share from its own later bands.
//
// Memory plan: the right-hand sides stay in shared memory. The factor passes through once in each direction, by
// way of a buffer for each warp. A warp asks for its next square before the barrier, which hides the wait behind
// the diagonal solve.
constexpr int UNROLL = 8;
#include "band.cuh"

template <bool ADJOINT>
__device__ void sweep(const Triangle<ADJOINT> triangle, Row* rows, Square& square) {
  const int n = triangle.n, lane = triangle.lane;
  int first = threadIdx.x - lane;  // this warp's first band that is not yet solved
  for (int left = 0; left < n; left += BAND) {
    if (first == left) {
      triangle.fetch(square, left, left);
      triangle.await();
      const bool inside = left + lane < n;
      const Row solved = triangle.divide(square, inside ? rows[triangle.place(left + lane)] : Row{}, left);
      if (inside) rows[triangle.place(left + lane)] = solved;
      first += blockDim.x;
    }
    if (first < n) triangle.fetch(square, first, left);
    __syncthreads();
    for (int top = first; top < n; top += blockDim.x) {
      if (top != first) triangle.fetch(square, top, left);
      triangle.await();
      if (top + lane < n) {
        Row& own = rows[triangle.place(top + lane)];
        own = triangle.subtract(square, own, rows + triangle.place(left), ADJOINT ? -1 : 1);
      }
    }
  }
}

// The output is dense and column-major. With `conjugate`, the system is conj(L L^H) x = b.
extern "C" __global__ void __launch_bounds__(512)
stream_solve(const Scalar* factors, LAYOUT factor_layout, const Scalar* b, LAYOUT b_layout, Scalar* output,
             Index order, Index columns, Index conjugate) {
  extern __shared__ __align__(16) char shared[];  // a square for each warp, then the rows
  Square* squares = reinterpret_cast<Square*>(shared);
  Row* rows = reinterpret_cast<Row*>(squares + blockDim.x / 32);
  const int n = order;
  const Index runs = (columns + WIDTH - 1) / WIDTH, member = blockIdx.x / runs, first = blockIdx.x % runs * WIDTH;
  factors += factor_layout.offset(member);
  b += b_layout.offset(member) + first * b_layout.column;
  output += (member * columns + first) * n;

  for (int i = threadIdx.x; i < n; i += blockDim.x) {
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
      const Scalar value = first + c < columns ? b[i * b_layout.row + c * b_layout.column] : from_real(0);
      rows[i].at[c] = conjugate ? conj(value) : value;
    }
  }
  __syncthreads();
  sweep<false>({factors, factor_layout.row, factor_layout.column, n}, rows, squares[threadIdx.x / 32]);
  sweep<true>({factors, factor_layout.row, factor_layout.column, n}, rows, squares[threadIdx.x / 32]);
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
#pragma unroll
    for (int c = 0; c < WIDTH; ++c)
      if (first + c < columns) output[c * n + i] = conjugate ? conj(rows[i].at[c]) : rows[i].at[c];
  }
}

// Writes the lower triangle of the inverse of L, dense and column-major. Its columns from `first` on are zero
// above that row, so they depend only on the factor from there on.
extern "C" __global__ void __launch_bounds__(512)
stream_invert(const Scalar* factors, LAYOUT layout, Scalar* output, Index order) {
  extern __shared__ __align__(16) char shared[];
  Square* squares = reinterpret_cast<Square*>(shared);
  Row* rows = reinterpret_cast<Row*>(squares + blockDim.x / 32);
  const Index runs = (order + WIDTH - 1) / WIDTH, member = blockIdx.x / runs, first = blockIdx.x % runs * WIDTH;
  const int n = order - first;
  factors += layout.offset(member) + first * (layout.row + layout.column);
  output += member * order * order + first * (order + 1);

  for (int i = threadIdx.x; i < n; i += blockDim.x) {
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) rows[i].at[c] = from_real(Real(i == c));
  }
  __syncthreads();
  sweep<false>({factors, layout.row, layout.column, n}, rows, squares[threadIdx.x / 32]);
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
#pragma unroll
    for (int c = 0; c < WIDTH; ++c)
      if (c <= i) output[c * order + i] = rows[i].at[c];
  }
}
