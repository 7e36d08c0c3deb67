// The streaming solve: forward and back substitution for a few right-hand sides and a factor of any order.
// The forward half alone, on the columns of the identity, inverts the factor.
//
// Thread mapping: a block takes WIDTH right-hand sides of one matrix. Rows are dealt to its warps in bands of
// 32, a row to a lane. At each step one warp solves its band against the diagonal square, by shuffles; after a
// barrier, every warp subtracts that solution's share from its own later bands.
//
// Memory plan: the right-hand sides stay in shared memory. The factor passes through once in each direction, a
// 32 x 32 square at a time, by way of a padded buffer for each warp, so that either order is read coalesced.
// A warp asks for its next square before the barrier, which hides the wait behind the diagonal solve.
#include "layout.cuh"
#include "scalar.cuh"

constexpr int BAND = 32;

struct alignas(WIDTH * sizeof(Scalar) < 16 ? sizeof(Scalar) : 16) Row {
  Scalar at[WIDTH];
};
using Square = Scalar[BAND][BAND + 1];

// One direction, as a lower triangular system T y = x. With ADJOINT, T is L^H with rows and columns reversed.
template <bool ADJOINT>
struct Sweep {
  const Scalar* factor;
  Index row, column;
  int n;
  Row* rows;
  Square& square;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;

  __device__ Row& x(int i) const { return rows[ADJOINT ? n - 1 - i : i]; }
  __device__ Scalar entry(int k) const { return ADJOINT ? conj(square[lane][k]) : square[lane][k]; }

  __device__ void fetch(int top, int left) const {
    const Index down = ADJOINT ? -column : row, across = ADJOINT ? -row : column;
    const bool by_rows = llabs(across) <= llabs(down);
    int i = top + (by_rows ? 0 : lane), j = left + (by_rows ? lane : 0);
    const Scalar* source = factor + (ADJOINT ? (n - 1) * (row + column) : 0) + i * down + j * across;
    Scalar* target = &square[i - top][j - left];
    __syncwarp();
#pragma unroll 8
    for (int step = 0; step < BAND; ++step) {
      if (i < n && j <= i) start_copy(target, source);
      source += by_rows ? down : across;
      target += by_rows ? BAND + 1 : 1;
      i += by_rows;
      j += !by_rows;
    }
  }

  // A bad pivot becomes NaN. The forward sweep carries that to the last row, and the backward one to all.
  __device__ void solve_diagonal(int top) const {
    const bool inside = top + lane < n;
    const Real diagonal = inside ? real(square[lane][lane]) : Real(1);
    const Real scale = is_good_pivot(diagonal) ? reciprocal(diagonal) : real_nan();
    Row own = inside ? x(top + lane) : Row{};
#pragma unroll 8
    for (int k = 0; k < BAND - 1; ++k) {
      const Scalar weight = entry(k);
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) {
        const Scalar solved = shuffle(times(own.at[c], scale), k, 32);
        if (lane > k) own.at[c] = minus_product(own.at[c], weight, solved);
      }
    }
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) own.at[c] = times(own.at[c], scale);
    if (inside) x(top + lane) = own;
  }

  __device__ void subtract(int top, int left) const {
    if (top + lane >= n) return;
    Row own = x(top + lane);
#pragma unroll 16
    for (int k = 0; k < BAND; ++k) {
      const Scalar weight = entry(k);
      const Row solved = x(left + k);
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) own.at[c] = minus_product(own.at[c], weight, solved.at[c]);
    }
    x(top + lane) = own;
  }

  __device__ void await() const {
    finish_copies();
    __syncwarp();
  }

  __device__ void run() const {
    int first = warp * BAND;  // this warp's first band that is not yet solved
    for (int left = 0; left < n; left += BAND) {
      if (first == left) {
        fetch(left, left);
        await();
        solve_diagonal(left);
        first += warps * BAND;
      }
      if (first < n) fetch(first, left);
      __syncthreads();
      for (int top = first; top < n; top += warps * BAND) {
        if (top != first) fetch(top, left);
        await();
        subtract(top, left);
      }
    }
  }
};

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
  Sweep<false>{factors, factor_layout.row, factor_layout.column, n, rows, squares[threadIdx.x / 32]}.run();
  Sweep<true>{factors, factor_layout.row, factor_layout.column, n, rows, squares[threadIdx.x / 32]}.run();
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
  Sweep<false>{factors, layout.row, layout.column, n, rows, squares[threadIdx.x / 32]}.run();
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
#pragma unroll
    for (int c = 0; c < WIDTH; ++c)
      if (c <= i) output[c * order + i] = rows[i].at[c];
  }
}
