// The routines of LAPACK and BLAS that the `lapack` method calls, as SciPy exports them.
#pragma once

#include "job.h"

namespace chol {

struct Fortran {
    using Flag = const char *;
    using Size = const int *;
    using Scalar = const void *;
    using Triangular = void (*)(Flag side, Flag uplo, Flag trans, Flag diag, Size m, Size n, Scalar alpha, void *a,
                                Size lda, void *b, Size ldb);

    void (*potrf)(Flag uplo, Size n, void *a, Size lda, int *info);
    void (*potrs)(Flag uplo, Size n, Size columns, void *a, Size lda, void *b, Size ldb, int *info);
    void (*trtri)(Flag uplo, Flag diag, Size n, void *a, Size lda, int *info);
    void (*lauum)(Flag uplo, Size n, void *a, Size lda, int *info);
    void (*trsv)(Flag uplo, Flag trans, Flag diag, Size n, void *a, Size lda, void *x, Size step);
    void (*herk)(Flag uplo, Flag trans, Size n, Size k, Scalar alpha, void *a, Size lda, Scalar beta, void *c,
                 Size ldc);
    Triangular trmm, trsm;
};

// They must be set before the engine LAPACK runs.
extern Fortran fortran[DTYPES];

}  // namespace chol
