// Log-determinants, and the ends of a log-density and its gradient where the matrix does not fit in registers.
//
// Thread mapping: in a sum, a `team` of threads, a power of two, strides over one member, and adds up pairwise.
// In `finish_gradient`, a team strides over one row.
//
// Memory plan: partial sums meet in shared memory. Nothing else is staged.
#include "gaussian.cuh"

constexpr int THREADS = 256;

// Stores finish(the sum of term(member)(j) for j < n), for each member.
template <typename Terms, typename Finish>
__device__ inline void sum_each(Real* output, Index count, int n, int team, Terms terms, Finish finish) {
  __shared__ Real sums[THREADS];
  const Index member = Index(blockIdx.x) * (THREADS / team) + threadIdx.x / team;
  const int place = threadIdx.x % team;
  Real sum = 0;
  if (member < count) {
    const auto term = terms(member);
#pragma unroll 4
    for (int j = place; j < n; j += team) sum = plus(sum, term(j));
  }
  for (int half = team / 2; half; half /= 2) {
    if (place >= half && place < 2 * half) sums[threadIdx.x] = sum;
    __syncthreads();
    if (place < half) sum = plus(sum, sums[threadIdx.x + half]);
  }
  if (member < count && !place) output[member] = finish(sum);
}

extern "C" __global__ void __launch_bounds__(THREADS)
logdet(const Scalar* factors, LAYOUT layout, Real* output, Index count, Index n, Index team) {
  const auto terms = [&](Index member) {
    const Scalar* factor = factors + layout.offset(member);
    return [factor, step = layout.row + layout.column](int j) { return log_square(real(factor[j * step])); };
  };
  sum_each(output, count, n, team, terms, [](Real sum) { return sum; });
}

// `whitened` holds y, dense.
extern "C" __global__ void __launch_bounds__(THREADS)
finish_density(const Scalar* factors, LAYOUT layout, Real* output, Index count, Index n, Index team,
               const Scalar* whitened) {
  const auto terms = [&](Index member) {
    const Scalar *factor = factors + layout.offset(member), *y = whitened + member * n;
    const Index step = layout.row + layout.column;
    return [=](int j) { return plus_square(log_square(real(factor[j * step])), y[j]); };
  };
  sum_each(output, count, n, team, terms, [&](Real sum) { return density_from(sum, n); });
}

// Turns dense, row-major inverses into gradients. `solutions` are columns, and `weights` matrices of order 1.
extern "C" __global__ void __launch_bounds__(THREADS)
finish_gradient(Scalar* inverses, Index count, Index n, Index team, const Scalar* solutions, LAYOUT layout,
                const Real* weights, LAYOUT weight_layout) {
  const Index row = Index(blockIdx.x) * (THREADS / team) + threadIdx.x / team, member = row / n;
  if (member >= count) return;
  const int i = row - member * n;
  const Scalar* z = solutions + layout.offset(member);
  const Scalar own = z[i * layout.row];
  const Real weight = weights[weight_layout.offset(member)];
  Scalar* entries = inverses + row * n;
  constexpr int AT_ONCE = 4;
  for (int first = threadIdx.x % team; first < n; first += AT_ONCE * team) {
    Scalar read[AT_ONCE], others[AT_ONCE];
#pragma unroll
    for (int e = 0; e < AT_ONCE; ++e) {
      const int j = min(first + e * int(team), int(n) - 1);
      others[e] = z[j * layout.row];
      read[e] = first + e * team < n ? entries[j] : from_real(0);
    }
#pragma unroll
    for (int e = 0; e < AT_ONCE; ++e) {
      // Both triangles take the lower one's arithmetic, so that the gradient is exactly Hermitian.
      const int j = first + e * team;
      const Scalar entry = j <= i ? gradient_entry(read[e], own, others[e], weight)
                                  : conj(gradient_entry(conj(read[e]), others[e], own, weight));
      if (j < n) entries[j] = i == j ? from_real(real(entry)) : entry;
    }
  }
}
