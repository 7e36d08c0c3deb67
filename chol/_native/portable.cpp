// The `simd` method in the compiler's own 128-bit vectors: SSE2, NEON, or whatever else the processor has.
#include "job.h"

namespace chol {
namespace {

typedef float Floats __attribute__((vector_size(16)));
typedef double Doubles __attribute__((vector_size(16)));

inline Floats root(Floats a) {
    return Floats{__builtin_sqrtf(a[0]), __builtin_sqrtf(a[1]), __builtin_sqrtf(a[2]), __builtin_sqrtf(a[3])};
}
inline Doubles root(Doubles a) { return Doubles{__builtin_sqrt(a[0]), __builtin_sqrt(a[1])}; }

// The compiler fuses these where the processor can.
inline Floats plus_product(Floats c, Floats a, Floats b) { return c + a * b; }
inline Doubles plus_product(Doubles c, Doubles a, Doubles b) { return c + a * b; }
inline Floats minus_product(Floats c, Floats a, Floats b) { return c - a * b; }
inline Doubles minus_product(Doubles c, Doubles a, Doubles b) { return c - a * b; }

inline Floats zip_low(Floats a, Floats b) { return Floats{a[0], b[0], a[1], b[1]}; }
inline Doubles zip_low(Doubles a, Doubles b) { return Doubles{a[0], b[0]}; }
inline Floats zip_high(Floats a, Floats b) { return Floats{a[2], b[2], a[3], b[3]}; }
inline Doubles zip_high(Doubles a, Doubles b) { return Doubles{a[1], b[1]}; }

inline Floats load_chunks(char *const *members, int, Index offset) {
    Floats chunk;
    std::memcpy(&chunk, members[0] + offset, 16);
    return chunk;
}

inline void store_chunks(char *const *members, int, Index offset, Floats chunk) {
    std::memcpy(members[0] + offset, &chunk, 16);
}

}  // namespace
}  // namespace chol

#include "simd.h"

const chol::Engine chol::PORTABLE = SIMD<false>, chol::PORTABLE_ROWS = SIMD<true>;
