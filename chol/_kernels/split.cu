// The float32 factorization on tensor cores: any order, in one launch, as a flow of 128 x 128 squares.
//
// Thread mapping: a block computes one square of the factor, left-looking, a strip to each warp (strip.cuh);
// tickets.cuh says which square. It subtracts the products of the slabs to its left as they become ready
// (slabs.cuh), and then goes through its panels. Only a slab's or a panel's products are summed in a tensor core.
// The order of the arithmetic is fixed.
//
// Memory plan: the input is read once, through any strides, and the factor goes to `work` as in blocked.cuh.
// Later blocks read not that but its FP16 halves, in the workspace. Each matrix has `stride` cores there, for its
// squares below the diagonal, row by row, and a `Diagonal` for each diagonal square but the last.
#include "slabs_hopper.cuh"
#include "slabs_portable.cuh"
#include "tickets.cuh"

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

// It blocks for the slab that is due, and fetches further ones only if they are ready.
__device__ inline void subtract_slabs(Strip& strip, const Slabs& slabs, int count, const int* own_row,
                                      const int* pivot_row) {
  slabs.prepare();
  for (int slab = 0, ready = 0, fetched = 0; slab < count; ++slab) {
    const int wanted = min(slab + STAGES, count);
    __syncthreads();
    if (ready < wanted) {
      ready = SLABS * await(own_row, pivot_row, slab / SLABS + 1);
      if (threadIdx.x == 0) Slabs::order_with_copy_engine();
    }
#pragma unroll 1
    for (; fetched < min(ready, wanted); ++fetched) slabs.fetch(fetched);
    slabs.subtract(strip, slab, fetched - slab - 1);
  }
  __syncthreads();
}

// `counters` holds the next ticket, then for each row of squares how many of them are finished.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
split(const float* input, LAYOUT from, float* work, Index count, Index n, const float* scales, int* counters,
      Diagonal* diagonals, Core* cores, Index stride) {
  extern __shared__ __align__(128) Stage stages[];  // and afterwards a Diagonal
  __shared__ int ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counters, 1);
  __syncthreads();

  const int squares = (n + SIDE - 1) / SIDE;
  const Job job(ticket, count, squares);
  const Index top = Index(job.down) * SIDE, left = Index(job.across) * SIDE;
  const int height = min(Index(SIDE), n - top), strips = (height + PANEL - 1) / PANEL;
  const bool on_diagonal = job.down == job.across;
  int* const own_row = counters + 1 + job.member * squares + job.down;
  int* const pivot_row = counters + 1 + job.member * squares + job.across;
  scales += job.member * squares * SIDE;
  work += (job.member * n + left) * n + top;
  diagonals += job.member * (squares - 1) + job.across;
  const auto row = [&](Index down, int strips) {
    return Row{cores + job.member * stride + down * (down - 1) / 2 * (SIDE * SIDE / 64), 2 * strips * PITCH};
  };
  const Slabs slabs{stages, row(job.down, strips), row(job.across, PANELS), on_diagonal};

  Strip strip;
  input += from.offset(job.member) + top * from.row + left * from.column;
  strip.load(input, from, height, on_diagonal, scales + top, scales + left);
  const float unscaling[] = {reciprocal(scales[top + strip.row(0)]), reciprocal(scales[top + strip.row(1)])};
  subtract_slabs(strip, slabs, SLABS * job.across, own_row, pivot_row);

  Diagonal& diagonal = *reinterpret_cast<Diagonal*>(stages);
  if (!on_diagonal) {
    await(pivot_row, pivot_row, job.across + 1);
    start_copies(&diagonal, diagonals, sizeof(Diagonal));
    finish_copies();
    __syncthreads();
  }

#pragma unroll 1
  for (int panel = 0; panel < (on_diagonal ? strips : PANELS); ++panel) {
    const bool has_pivots = on_diagonal && strip.number == panel;
    const bool is_below = strip.number < strips && (!on_diagonal || strip.number > panel);
    if (has_pivots) strip.factor(diagonal.pivots[panel], height);
    if (on_diagonal) __syncthreads();
    Fragment finished;
    if (is_below) {
      strip.solve(diagonal.pivots[panel]);
      finished = halves_of(strip.sums);
      const int column = (SIDE * job.across + PANEL * panel) / 8;
      if (on_diagonal) finished.write(diagonal.below(strip.number, panel), 2);
      else finished.write(slabs.own.slab(column / PITCH) + 2 * strip.number * PITCH + column % PITCH, PITCH);
    }
    if (has_pivots || is_below) strip.store(work, n, panel, height, on_diagonal, unscaling);
    if (on_diagonal) __syncthreads();
    if (is_below) strip.advance(finished, diagonal, panel, (on_diagonal ? strip.number : PANELS - 1) - panel);
  }

  if (!on_diagonal) Slabs::order_with_copy_engine();
  else if (job.across + 1 < squares) {
    for (int i = threadIdx.x; i < sizeof(Diagonal) / sizeof(Chunk); i += THREADS)
      reinterpret_cast<Chunk*>(diagonals)[i] = reinterpret_cast<Chunk*>(&diagonal)[i];
  }
  __syncthreads();
  if (threadIdx.x == 0) release(own_row, job.across + 1);
}
