// The float32 factorization on tensor cores: any order, in one launch, as a flow of 128 x 128 squares.
//
// Thread mapping: a block computes one square of the factor, left-looking, a strip to each warp (strip.cuh);
// square.cuh says which square. It subtracts the products of the slabs to its left as they become ready
// (slabs.cuh), and then goes through its panels. Only a slab's or a panel's products are summed in a tensor core.
// The order of the arithmetic is fixed.
//
// Memory plan: the input is read once and the factor written once, through any strides; they may be the same.
// Later blocks read not the factor but its FP16 halves, in the workspace. Each matrix has `stride` cores there, for its
// squares below the diagonal, row by row, and a `Diagonal` for each diagonal square but the last.
#include "diagonal.cuh"
#include "slabs_hopper.cuh"
#include "slabs_portable.cuh"
#include "split_panels.cuh"

// The power of two that, applied to a row and its column, brings their diagonal entry into [2^28, 2^30). As
// |l_ij| <= sqrt(a_ii), the row of the factor then fits FP16, whose smallest number is under 2^-38 of that bound.
// A row that does not fit becomes NaN, and its pivot would have failed anyway.
__device__ inline float scale_for(float diagonal) {
  const unsigned bits = __float_as_uint(diagonal) & 0x7fffffff;
  const int exponent = bits >> 23 ? int(bits >> 23) - 127 : -118 - __clz(bits);
  return __int_as_float((127 + 14 - (exponent >> 1)) << 23);
}

// A block for each row of squares finds its scales, before the input can be overwritten, and clears its counter.
extern "C" __global__ void __launch_bounds__(SIDE)
prepare_split(const float* input, LAYOUT from, Index n, float* scales, int* counters) {
  const int squares = (n + SIDE - 1) / SIDE;
  const Index i = Index(blockIdx.x % squares) * SIDE + threadIdx.x;
  const float* matrix = input + from.offset(blockIdx.x / squares);
  scales[Index(blockIdx.x) * SIDE + threadIdx.x] = i < n ? scale_for(matrix[i * (from.row + from.column)]) : 1.0f;
  if (threadIdx.x == 0) counters[1 + blockIdx.x] = 0;
  if (threadIdx.x == 0 && blockIdx.x == 0) counters[0] = 0;
}

__device__ inline void scale(Strip& strip, const float* row_scales, const float* column_scales) {
  const float own[] = {row_scales[strip.row(0)], row_scales[strip.row(1)]};
#pragma unroll
  for (int c = 0; c < SIDE / 4; ++c) {
    const float other = column_scales[strip.column(c / 2, c % 2)];
#pragma unroll
    for (int h = 0; h < 2; ++h)
      strip.sums[c / 2].at[h][c % 2] = times(times(strip.sums[c / 2].at[h][c % 2], own[h]), other);
  }
}

// Zeroes the square's mirror image, which no block reads.
__device__ inline void clear_mirror(float* factor, const Layout& to, const Square& square) {
  float* const mirror = factor + square.left * to.row + square.top * to.column;
  const bool by_rows = to.by_rows();
#pragma unroll 4
  for (int outer = threadIdx.x / SIDE; outer < SIDE; outer += THREADS / SIDE) {
    const int inner = threadIdx.x % SIDE, i = by_rows ? outer : inner, j = by_rows ? inner : outer;
    if (j < square.height && (!square.on_diagonal || i < j)) mirror[i * to.row + j * to.column] = 0;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
split(const float* input, LAYOUT from, float* output, LAYOUT to, Index count, Index n, const float* scales,
      int* counters, Diagonal* diagonals, Core* cores, Index stride) {
  extern __shared__ __align__(128) Stage stages[];  // and afterwards a Diagonal
  const int squares = (n + SIDE - 1) / SIDE;
  const Square square(counters, count, n, squares);
  const bool on_diagonal = square.on_diagonal, publishes = on_diagonal && square.across + 1 < squares;
  scales += square.member * squares * SIDE;
  const auto row = [&](Index down, int strips) {
    return Row{cores + square.member * stride + down * (down - 1) / 2 * (SIDE * SIDE / 64), 2 * strips * PITCH};
  };
  const Slabs slabs{stages, row(square.down, square.strips), row(square.across, PANELS), on_diagonal};

  Strip strip;
  strip.load(input + square.offset(from), from, square.height, on_diagonal);
  const float* const own_scales = scales + square.top;
  scale(strip, own_scales, scales + square.left);
  const float unscaling[] = {reciprocal(own_scales[strip.row(0)]), reciprocal(own_scales[strip.row(1)])};
  slabs.prepare();
  square.subtract_slabs(strip, slabs);

  Diagonal& diagonal = *reinterpret_cast<Diagonal*>(stages);
  Diagonal& published = diagonals[square.member * (squares - 1) + square.across];
  float* columns = output + square.offset(to);
#pragma unroll 1
  for (int panel = 0, fetched = 0; panel < square.panels; ++panel, columns += PANEL * to.column) {
    Pivots& pivots = diagonal.pivots[panel];
    if (!on_diagonal && panel == fetched) {
      fetched = square.await_pivots(panel);
      start_copies(&pivots, published.pivots + panel, (fetched - panel) * sizeof(Pivots));
      Core* const under = diagonal.under(panel);
      start_copies(under, published.under(panel), (diagonal.under(fetched) - under) * sizeof(Core));
      finish_copies();
      __syncthreads();
    }
    const bool has_pivots = square.has_pivots(strip, panel), is_below = square.is_below(strip, panel);
    if (has_pivots) factor(strip, pivots, square.height);
    if (on_diagonal) __syncthreads();
    if (has_pivots && publishes) {
      for (int i = lane(); i < sizeof(Pivots) / sizeof(Chunk); i += 32)
        reinterpret_cast<Chunk*>(published.pivots + panel)[i] = reinterpret_cast<Chunk*>(&pivots)[i];
    }
    Fragment finished;
    if (is_below) {
      strip.solve([&](int k) { return pivots.columns[k][strip.t]; }, [&](int k) { return pivots.reciprocals[k]; });
      finished = halves_of(strip.sums);
      const int column = (SIDE * square.across + PANEL * panel) / 8;
      if (on_diagonal) finished.write(diagonal.below(strip.number, panel), 2);
      else finished.write(slabs.own.slab(column / PITCH) + 2 * strip.number * PITCH + column % PITCH, PITCH);
      if (publishes) finished.write(published.below(strip.number, panel), 2);
    }
    if (has_pivots || is_below) {
      strip.each_in_panel([&](int h, int j, float entry) {
        if (square.holds(strip.row(h), PANEL * panel + j))
          columns[strip.row(h) * to.row + j * to.column] = times(entry, unscaling[h]);
      });
    }
    if (on_diagonal) __syncthreads();
    if (has_pivots && publishes && lane() == 0) square.report(panel + 1);
    if (is_below) advance(strip, finished, diagonal, panel, square.after(strip, panel));
  }

  if (!on_diagonal) {
    Slabs::order_with_copy_engine();
    __syncthreads();
    if (threadIdx.x == 0) square.report(PANELS);
  }
  clear_mirror(output + to.offset(square.member), to, square);
}

// A block for each row of squares fills it with NaN from the first bad pivot, and the last one sets `info`. A NaN
// that one block writes on the diagonal does not move the first bad pivot for another.
extern "C" __global__ void __launch_bounds__(THREADS)
conclude_split(float* output, LAYOUT to, Index n, int* info) {
  const int squares = (n + SIDE - 1) / SIDE, member = blockIdx.x / squares, top = blockIdx.x % squares * SIDE;
  const int end = min(Index(top + SIDE), n);
  output += to.offset(member);
  const int first = first_bad_pivot(output, to.row + to.column, end);
  if (threadIdx.x == 0 && end == n) info[member] = first < n ? first + 1 : 0;
  const int i = top + threadIdx.x % SIDE;
  if (i < first || i >= end) return;
  for (int j = threadIdx.x / SIDE; j <= i; j += THREADS / SIDE) output[i * to.row + j * to.column] = not_a_number();
}
