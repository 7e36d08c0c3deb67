// The terms of a Gaussian's log-density, -c (|y|^2 + log det A + n log(pi / c)), where L y = x.
//
// The logarithm is CUDA's, which is within one unit in the last place.
#pragma once
#include "layout.cuh"
#include "scalar.cuh"

constexpr Real EXPONENT = COMPLEX ? 1 : 0.5;                                      // c
constexpr Real LOG_VOLUME = COMPLEX ? 1.1447298858494001741 : 1.8378770664093454836;  // log(pi / c)

// A diagonal entry's share of log det A. A bad pivot gives NaN.
__device__ inline Real log_square(Real pivot) { return is_good_pivot(pivot) ? times(log(pivot), Real(2)) : real_nan(); }

__device__ inline Real plus_square(Real sum, Scalar y) { return real(plus_product(from_real(sum), conj(y), y)); }

__device__ inline Real density_from(Real sum, int n) { return times(plus_product(sum, Real(n), LOG_VOLUME), -EXPONENT); }

// An entry of the gradient in the covariance, c weight (z z^H - A^-1).
__device__ inline Scalar gradient_entry(Scalar inverse, Scalar z_i, Scalar z_j, Real weight) {
  return times(plus_product(negated(inverse), z_i, conj(z_j)), times(weight, EXPONENT));
}
