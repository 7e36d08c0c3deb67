// The `simd` method in 256-bit vectors.
#include "job.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

namespace chol {
namespace {

typedef float Floats __attribute__((vector_size(32)));
typedef double Doubles __attribute__((vector_size(32)));

inline Floats root(Floats a) { return _mm256_sqrt_ps(a); }
inline Doubles root(Doubles a) { return _mm256_sqrt_pd(a); }
inline Floats plus_product(Floats c, Floats a, Floats b) { return _mm256_fmadd_ps(a, b, c); }
inline Doubles plus_product(Doubles c, Doubles a, Doubles b) { return _mm256_fmadd_pd(a, b, c); }
inline Floats minus_product(Floats c, Floats a, Floats b) { return _mm256_fnmadd_ps(a, b, c); }
inline Doubles minus_product(Doubles c, Doubles a, Doubles b) { return _mm256_fnmadd_pd(a, b, c); }
inline Floats zip_low(Floats a, Floats b) { return _mm256_unpacklo_ps(a, b); }
inline Doubles zip_low(Doubles a, Doubles b) { return _mm256_unpacklo_pd(a, b); }
inline Floats zip_high(Floats a, Floats b) { return _mm256_unpackhi_ps(a, b); }
inline Doubles zip_high(Doubles a, Doubles b) { return _mm256_unpackhi_pd(a, b); }

inline Floats load_chunks(char *const *members, int step, Index offset) {
    __m128 low, high;
    std::memcpy(&low, members[0] + offset, 16);
    std::memcpy(&high, members[step] + offset, 16);
    return _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
}

inline void store_chunks(char *const *members, int step, Index offset, Floats chunks) {
    const __m128 low = _mm256_castps256_ps128(chunks), high = _mm256_extractf128_ps(chunks, 1);
    std::memcpy(members[0] + offset, &low, 16);
    std::memcpy(members[step] + offset, &high, 16);
}

}  // namespace
}  // namespace chol

#include "simd.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const chol::Engine chol::AVX2 = SIMD<false>, chol::AVX2_ROWS = SIMD<true>;
#endif
