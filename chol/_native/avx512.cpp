// The `simd` method in 512-bit vectors.
#include "job.h"

#ifdef __x86_64__
// GCC 12 warns of the undefined operands inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq")
#endif

namespace chol {
namespace {

typedef float Floats __attribute__((vector_size(64)));
typedef double Doubles __attribute__((vector_size(64)));

inline Floats root(Floats a) { return _mm512_sqrt_ps(a); }
inline Doubles root(Doubles a) { return _mm512_sqrt_pd(a); }
inline Floats plus_product(Floats c, Floats a, Floats b) { return _mm512_fmadd_ps(a, b, c); }
inline Doubles plus_product(Doubles c, Doubles a, Doubles b) { return _mm512_fmadd_pd(a, b, c); }
inline Floats minus_product(Floats c, Floats a, Floats b) { return _mm512_fnmadd_ps(a, b, c); }
inline Doubles minus_product(Doubles c, Doubles a, Doubles b) { return _mm512_fnmadd_pd(a, b, c); }
inline Floats zip_low(Floats a, Floats b) { return _mm512_unpacklo_ps(a, b); }
inline Doubles zip_low(Doubles a, Doubles b) { return _mm512_unpacklo_pd(a, b); }
inline Floats zip_high(Floats a, Floats b) { return _mm512_unpackhi_ps(a, b); }
inline Doubles zip_high(Doubles a, Doubles b) { return _mm512_unpackhi_pd(a, b); }

inline Floats load_chunks(char *const *members, int step, Index offset) {
    __m128 chunk[4];
    UNROLLED for (int i = 0; i < 4; ++i) std::memcpy(&chunk[i], members[i * step] + offset, 16);
    const __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(chunk[0]), chunk[1], 1);
    return _mm512_insertf32x4(_mm512_insertf32x4(half, chunk[2], 2), chunk[3], 3);
}

inline void store_chunks(char *const *members, int step, Index offset, Floats chunks) {
    const __m128 chunk[] = {_mm512_castps512_ps128(chunks), _mm512_extractf32x4_ps(chunks, 1),
                            _mm512_extractf32x4_ps(chunks, 2), _mm512_extractf32x4_ps(chunks, 3)};
    UNROLLED for (int i = 0; i < 4; ++i) std::memcpy(members[i * step] + offset, &chunk[i], 16);
}

}  // namespace
}  // namespace chol

#include "simd.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const chol::Engine chol::AVX512 = SIMD<false>, chol::AVX512_ROWS = SIMD<true>;
#endif
