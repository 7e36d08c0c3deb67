// What the bindings hand to a CPU engine: one operation on a batch of strided matrices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#define UNROLLED _Pragma("GCC unroll 16")
#define INLINED inline __attribute__((always_inline))

namespace chol {

using Index = std::ptrdiff_t;

constexpr int MAX_AXES = 64;  // NumPy's limit

// A batch of matrices. Strides are in bytes, and may be negative, zero or unaligned.
struct Stack {
    char *data;
    Index row_stride, column_stride;
    int axes;  // of the batch: at least one, and the fastest first
    Index extent[MAX_AXES], stride[MAX_AXES];

    char *member(Index index) const {
        char *address = data;
        for (int axis = 0; axis < axes - 1; ++axis) {
            address += index % extent[axis] * stride[axis];
            index /= extent[axis];
        }
        return address + index * stride[axes - 1];
    }
};

// Engines know only lower triangles. For an upper one the strides of `a` are swapped, and those of a factor's
// `result` too: if A = U^H U, then conj(A) = L L^H with L = U^T.
struct Job {
    Index count, n, columns;  // `columns` of `b` and `result`
    bool upper;
    bool triangular, unit_diagonal;  // a solve with the triangle alone, which `simd` has for real types
    Stack a, b;
    Stack result;        // aligned and gapless, each member in row-major or column-major order
    std::int32_t *info;  // only when factoring
};

enum Operation { FACTOR, SOLVE, INVERSE, OPERATIONS };
enum Dtype { FLOAT32, FLOAT64, COMPLEX64, COMPLEX128, DTYPES };

struct Routine {
    int group;  // members that it takes at a time
    std::size_t (*scratch_bytes)(const Job &);
    void (*run)(const Job &, Index begin, Index end, void *scratch);
};

struct Routines {
    Routine by_operation[OPERATIONS];
};

struct Engine {
    Routines by_dtype[DTYPES];
};

extern const Engine LAPACK, PORTABLE, PORTABLE_ROWS;
#ifdef __x86_64__
extern const Engine AVX2, AVX2_ROWS, AVX512, AVX512_ROWS;
#endif

// Null if this machine has no such engine. It needs no GIL.
const Engine *engine_named(const char *name);

constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }
constexpr Index greater(Index a, Index b) { return a < b ? b : a; }

template <class Real>
void fill_nan(char *address, Index bytes) {
    const Real nan = std::numeric_limits<Real>::quiet_NaN();
    for (const char *end = address + bytes; address < end; address += sizeof nan) {
        std::memcpy(address, &nan, sizeof nan);
    }
}

// Fills a failed factor's triangle with NaN, from the row of its first bad pivot down.
template <class Real>
void mark_failure(const Job &job, Index member, Index entry_bytes) {
    char *factor = job.result.member(member);
    for (Index i = job.info[member] - 1; i < job.n; ++i) {
        for (Index j = 0; j <= i; ++j) {
            fill_nan<Real>(factor + i * job.result.row_stride + j * job.result.column_stride, entry_bytes);
        }
    }
}

}  // namespace chol
