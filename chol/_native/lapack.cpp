// The `lapack` method: one call for each matrix, in the result's own memory, with the contract kept around it.
#include <climits>

#include "fortran.h"

namespace chol {

Fortran fortran[DTYPES];

namespace {

constexpr int LEAF = 16;          // potri is recursive down to here: OpenBLAS's own is slow below n = 500
constexpr Index TILE = 32;        // a transposing copy of a larger square misses the cache
constexpr Index FEW_COLUMNS = 2;  // up to here, trsv for each column beats potrs, which first packs the factor

template <class R, int P>
struct Number {
    using Real = R;
    static constexpr bool COMPLEX = P == 2;
    static constexpr Index BYTES = P * sizeof(R);
    static constexpr int DTYPE = 2 * COMPLEX + (sizeof(R) == 8);
    static constexpr const char *ADJOINT = COMPLEX ? "C" : "T";

    R part[P];
};

template <class T>
struct View {
    char *data;
    Index row_stride, column_stride;

    char *at(Index i, Index j) const { return data + i * row_stride + j * column_stride; }
    View from(Index i, Index j) const { return {at(i, j), row_stride, column_stride}; }
    View transposed() const { return {data, column_stride, row_stride}; }
    void set(Index i, Index j, T value) const { std::memcpy(at(i, j), &value, sizeof value); }
    T get(Index i, Index j) const {
        T value;
        std::memcpy(&value, at(i, j), sizeof value);
        return value;
    }
};

template <class T>
View<T> view(const Stack &stack, Index member) {
    return {stack.member(member), stack.row_stride, stack.column_stride};
}

template <class T>
View<T> column_major(void *data, Index rows) {
    return {static_cast<char *>(data), T::BYTES, rows * T::BYTES};
}

// Copies a block, or only its lower triangle. `to` may be `from` or its transpose.
template <class T>
void copy(View<T> to, View<T> from, Index rows, Index columns, bool lower, bool conjugate = false) {
    conjugate &= T::COMPLEX;
    if (from.row_stride == T::BYTES && to.row_stride == T::BYTES && !conjugate) {
        for (Index j = 0; j < columns && to.data != from.data; ++j) {
            const Index top = lower ? j : 0;
            std::memcpy(to.at(top, j), from.at(top, j), (rows - top) * T::BYTES);
        }
        return;
    }
    for (Index left = 0; left < columns; left += TILE) {
        for (Index top = lower ? left : 0; top < rows; top += TILE) {
            const Index right = lesser(left + TILE, columns), bottom = lesser(top + TILE, rows);
            for (Index j = left; j < right; ++j) {
                for (Index i = lower ? greater(top, j) : top; i < bottom; ++i) {
                    T value = from.get(i, j);
                    if constexpr (T::COMPLEX) value.part[1] = conjugate ? 0 - value.part[1] : value.part[1];
                    to.set(i, j, value);
                }
            }
        }
    }
}

template <class T>
void make_diagonal_real(View<T> a, Index n) {
    for (Index j = 0; T::COMPLEX && j < n; ++j) a.set(j, j, T{{a.get(j, j).part[0]}});
}

template <class T>
bool has_real_diagonal(View<T> a, Index n) {
    if constexpr (T::COMPLEX) {
        for (Index j = 0; j < n; ++j) {
            if (a.get(j, j).part[1] != 0) return false;
        }
    }
    return true;
}

// How many of the first n diagonal entries come before one that is not finite and positive.
template <class T>
Index sound_pivots(View<T> l, Index n) {
    for (Index j = 0; j < n; ++j) {
        const auto pivot = l.get(j, j).part[0];
        if (!(pivot > 0 && pivot < std::numeric_limits<typename T::Real>::infinity())) return j;
    }
    return n;
}

// Always with fill mode L, which is the faster in OpenBLAS, and so that the bits do not depend on the layout.
template <class T>
void run_factor(const Job &job, Index begin, Index end, void *) {
    const int n = int(job.n);
    for (Index member = begin; member < end; ++member) {
        const View<T> result = view<T>(job.result, member), work = column_major<T>(result.data, n);
        copy(work, view<T>(job.a, member), n, n, true);
        make_diagonal_real(work, n);
        int info = 0;
        fortran[T::DTYPE].potrf("L", &n, work.data, &n, &info);
        const Index sound = sound_pivots(work, info ? info - 1 : n);  // NaN and Inf slip past potrf
        if (result.row_stride == T::BYTES) {
            for (Index j = 1; j < n; ++j) std::memset(result.at(0, j), 0, j * T::BYTES);
        } else {
            copy(result, work, n, n, true);
            for (Index i = 0; i + 1 < n; ++i) std::memset(result.at(i, i + 1), 0, (n - 1 - i) * T::BYTES);
        }
        job.info[member] = sound == n ? 0 : std::int32_t(sound + 1);
        if (sound < n) mark_failure<typename T::Real>(job, member, T::BYTES);
    }
}

// The leading dimension with which LAPACK can read `a` as column-major, or else 0.
template <class T>
int leading_dimension(View<T> a, Index n) {
    const Index entries = a.column_stride / T::BYTES;
    const bool aligned = reinterpret_cast<std::uintptr_t>(a.data) % sizeof(typename T::Real) == 0;
    const bool fits = a.row_stride == T::BYTES && a.column_stride % T::BYTES == 0 && n <= entries && entries <= INT_MAX;
    return aligned && fits ? int(entries) : 0;
}

template <class T>
bool readable_in_place(View<T> l, Index n) {
    return (leading_dimension(l, n) || leading_dimension(l.transposed(), n)) && has_real_diagonal(l, n);
}

template <class T>
std::size_t solve_scratch_bytes(const Job &job) {
    for (Index member = 0; member < job.count; ++member) {
        if (!readable_in_place(view<T>(job.a, member), job.n)) return job.n * job.n * T::BYTES;
    }
    return 0;
}

// A row-major L is the column-major upper factor of conj(L L^H). The result is column-major.
template <class T>
void run_solve(const Job &job, Index begin, Index end, void *scratch) {
    const int n = int(job.n), one = 1;
    const Fortran &call = fortran[T::DTYPE];
    for (Index member = begin; member < end; ++member) {
        View<T> l = view<T>(job.a, member);
        const View<T> x = column_major<T>(job.result.member(member), n);
        if (sound_pivots(l, n) < n) {
            fill_nan<typename T::Real>(x.data, n * job.columns * T::BYTES);
            continue;
        }
        if (scratch && !readable_in_place(l, n)) {
            copy(column_major<T>(scratch, n), l, n, n, true);
            l = column_major<T>(scratch, n);
            make_diagonal_real(l, n);
        }
        const bool as_upper = !leading_dimension(l, n), conjugate = as_upper != job.upper;
        const int lda = leading_dimension(as_upper ? l.transposed() : l, n);
        const char *uplo = as_upper ? "U" : "L";
        copy(x, view<T>(job.b, member), n, job.columns, false, conjugate);
        const Index at_once = job.columns <= FEW_COLUMNS ? 1 : INT_MAX / n;
        for (Index j = 0; j < job.columns; j += at_once) {
            const int columns = int(lesser(at_once, job.columns - j));
            if (columns == 1) {
                call.trsv(uplo, as_upper ? T::ADJOINT : "N", "N", &n, l.data, &lda, x.at(0, j), &one);
                call.trsv(uplo, as_upper ? "N" : T::ADJOINT, "N", &n, l.data, &lda, x.at(0, j), &one);
            } else {
                int info = 0;
                call.potrs(uplo, &n, &columns, l.data, &lda, x.at(0, j), &n, &info);
            }
        }
        copy(x, x, n, job.columns, false, conjugate);
    }
}

// To a multiple of 8, which BLAS's kernels like.
constexpr int half(int n) { return (n + 8) / 16 * 8; }

// L = L^-1, as trtri.
template <class T>
void invert_triangle(View<T> l, int n, int lda) {
    const Fortran &call = fortran[T::DTYPE];
    const int top = half(n), rest = n - top;
    const T one = {{1}}, minus_one = {{-1}};
    int info = 0;
    if (n <= LEAF) return call.trtri("L", "N", &n, l.data, &lda, &info);
    invert_triangle(l, top, lda);
    call.trmm("R", "L", "N", "N", &rest, &top, &minus_one, l.data, &lda, l.at(top, 0), &lda);
    call.trsm("L", "L", "N", "N", &rest, &top, &one, l.at(top, top), &lda, l.at(top, 0), &lda);
    invert_triangle(l.from(top, top), rest, lda);
}

// L = the lower triangle of L^H L, as lauum.
template <class T>
void multiply_by_adjoint(View<T> l, int n, int lda) {
    const Fortran &call = fortran[T::DTYPE];
    const int top = half(n), rest = n - top;
    const T one = {{1}};
    int info = 0;
    if (n <= LEAF) return call.lauum("L", &n, l.data, &lda, &info);
    multiply_by_adjoint(l, top, lda);
    call.herk("L", T::ADJOINT, &top, &rest, &one, l.at(top, 0), &lda, &one, l.data, &lda);
    call.trmm("L", "L", T::ADJOINT, "N", &rest, &top, &one, l.at(top, top), &lda, l.at(top, 0), &lda);
    multiply_by_adjoint(l.from(top, top), rest, lda);
}

// The result is row-major, so LAPACK must see the factor of conj(A), which is what an upper one arrives as.
template <class T>
void run_inverse(const Job &job, Index begin, Index end, void *) {
    const int n = int(job.n);
    for (Index member = begin; member < end; ++member) {
        const View<T> l = view<T>(job.a, member), work = column_major<T>(job.result.member(member), n);
        if (sound_pivots(l, n) < n) {
            fill_nan<typename T::Real>(work.data, job.n * job.n * T::BYTES);
            continue;
        }
        copy(work, l, n, n, true, !job.upper);
        make_diagonal_real(work, n);
        invert_triangle(work, n, n);
        multiply_by_adjoint(work, n, n);
        make_diagonal_real(work, n);
        copy(work.transposed(), work, n, n, true, true);
    }
}

std::size_t no_scratch(const Job &) { return 0; }

template <class T>
constexpr Routines ROUTINES = {{
    {1, no_scratch, run_factor<T>},
    {1, solve_scratch_bytes<T>, run_solve<T>},
    {1, no_scratch, run_inverse<T>},
}};

}  // namespace

const Engine LAPACK = {{
    ROUTINES<Number<float, 1>>,
    ROUTINES<Number<double, 1>>,
    ROUTINES<Number<float, 2>>,
    ROUTINES<Number<double, 2>>,
}};

}  // namespace chol
