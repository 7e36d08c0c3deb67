// The element type, chosen by the macros REAL (float or double) and COMPLEX (0 or 1), and its arithmetic.
//
// Each operation is one IEEE instruction, spelled in PTX. That leaves the compiler no choice of what to
// contract, so that a result does not depend on the thread mapping, and no flag can flush a subnormal pivot.
// Kernels must do no floating-point arithmetic or comparison of their own.
#pragma once

using Real = REAL;

#define IEEE_OPERATIONS(Type, suffix, r)                                                           \
  __device__ inline Type plus(Type x, Type y) {                                                    \
    asm("add.rn." suffix " %0, %0, %1;" : "+" r(x) : r(y));                                        \
    return x;                                                                                      \
  }                                                                                                \
  __device__ inline Type times(Type x, Type y) {                                                   \
    asm("mul.rn." suffix " %0, %0, %1;" : "+" r(x) : r(y));                                        \
    return x;                                                                                      \
  }                                                                                                \
  __device__ inline Type plus_product(Type sum, Type x, Type y) {                                  \
    asm("fma.rn." suffix " %0, %1, %2, %0;" : "+" r(sum) : r(x), r(y));                            \
    return sum;                                                                                    \
  }                                                                                                \
  __device__ inline Type negated(Type x) {                                                         \
    asm("neg." suffix " %0, %0;" : "+" r(x));                                                      \
    return x;                                                                                      \
  }                                                                                                \
  __device__ inline Type root(Type x) {                                                            \
    asm("sqrt.rn." suffix " %0, %0;" : "+" r(x));                                                  \
    return x;                                                                                      \
  }                                                                                                \
  __device__ inline Type reciprocal(Type x) {                                                      \
    asm("rcp.rn." suffix " %0, %0;" : "+" r(x));                                                   \
    return x;                                                                                      \
  }
IEEE_OPERATIONS(float, "f32", "f")
IEEE_OPERATIONS(double, "f64", "d")

// Finite and positive: the bits lie strictly between those of +0 and +Inf.
__device__ inline bool is_good_pivot(float x) { return __float_as_uint(x) - 1u < 0x7f7fffffu; }
__device__ inline bool is_good_pivot(double x) {
  return static_cast<unsigned long long>(__double_as_longlong(x)) - 1ull < 0x7fefffffffffffffull;
}

__device__ inline Real real_nan() {
  if constexpr (sizeof(Real) == 4) return __int_as_float(0x7fc00000);
  else return __longlong_as_double(0x7ff8000000000000ll);
}

__device__ inline Real shuffle(Real x, int lane, int width) { return __shfl_sync(~0u, x, lane, width); }

#if COMPLEX

struct alignas(2 * sizeof(Real)) Scalar {
  Real re, im;
};

__device__ inline Scalar from_real(Real x) { return {x, 0}; }
__device__ inline Scalar not_a_number() { return {real_nan(), real_nan()}; }
__device__ inline Real real(Scalar x) { return x.re; }
__device__ inline Scalar conj(Scalar x) { return {x.re, negated(x.im)}; }
__device__ inline Scalar negated(Scalar x) { return {negated(x.re), negated(x.im)}; }
__device__ inline Scalar plus(Scalar x, Scalar y) { return {plus(x.re, y.re), plus(x.im, y.im)}; }
__device__ inline Scalar times(Scalar x, Real y) { return {times(x.re, y), times(x.im, y)}; }
__device__ inline Scalar plus_product(Scalar sum, Scalar x, Scalar y) {
  return {plus_product(plus_product(sum.re, x.re, y.re), negated(x.im), y.im),
          plus_product(plus_product(sum.im, x.re, y.im), x.im, y.re)};
}
__device__ inline Scalar shuffle(Scalar x, int lane, int width) {
  return {shuffle(x.re, lane, width), shuffle(x.im, lane, width)};
}

#else

using Scalar = Real;

__device__ inline Scalar from_real(Real x) { return x; }
__device__ inline Scalar not_a_number() { return real_nan(); }
__device__ inline Real real(Scalar x) { return x; }
__device__ inline Scalar conj(Scalar x) { return x; }

#endif

__device__ inline Scalar minus(Scalar x, Scalar y) { return plus(x, negated(y)); }
__device__ inline Scalar minus_product(Scalar sum, Scalar x, Scalar y) {
  return plus_product(sum, negated(x), y);
}

// Starts a copy from global to shared memory. Where the card allows, it bypasses the registers, so that any
// number can be in flight. A thread's copies are complete after `finish_copies`.
__device__ inline void start_copy(Scalar* shared, const Scalar* global) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = __cvta_generic_to_shared(shared);
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(global), "n"(sizeof(Scalar)));
#else
  *shared = *global;
#endif
}

__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
