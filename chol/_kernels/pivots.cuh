// Arithmetic on diagonal entries that a Cholesky factor does not have: negative and complex ones.
#pragma once
#include "scalar.cuh"

#if COMPLEX

__device__ inline Scalar times(Scalar x, Scalar y) {
  return {plus_product(times(x.re, y.re), negated(x.im), y.im), plus_product(times(x.re, y.im), x.im, y.re)};
}

__device__ inline unsigned magnitude_bits(float x) { return __float_as_uint(x) << 1; }
__device__ inline unsigned long long magnitude_bits(double x) {
  return static_cast<unsigned long long>(__double_as_longlong(x)) << 1;
}

// Smith's method. It squares nothing, so it serves the whole range of exponents.
__device__ inline Scalar reciprocal(Scalar x) {
  const bool is_flat = magnitude_bits(x.re) >= magnitude_bits(x.im);
  const Real large = is_flat ? x.re : x.im, small = is_flat ? x.im : x.re;
  const Real ratio = times(small, reciprocal(large));
  const Real first = reciprocal(plus_product(large, small, ratio)), second = times(ratio, first);
  return is_flat ? Scalar{first, negated(second)} : Scalar{second, negated(first)};
}

#endif

// The whole of a Scalar, or as a Real, its real part.
template <typename Pivot>
__device__ inline Pivot as(Scalar x) {
  if constexpr (sizeof(Pivot) == sizeof(Scalar)) return x;
  else return real(x);
}

__device__ inline Scalar reciprocal_unless(bool is_unit, Scalar diagonal) {
  return is_unit ? from_real(1) : reciprocal(diagonal);
}
