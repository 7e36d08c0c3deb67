// The way in to the CPU engines for the programs of xla.cpp, which chol/_xla/cpu.py writes.
#include "threads.h"

#include <cfenv>

#include "fortran.h"

namespace chol {
namespace {

// What is known before the buffers are. The operands are dense and row-major, and the result is dense.
struct Task {
    Index operation, dtype, item_bytes, threads;
    Index count, n, columns, upper, column_major;
};

void describe(Stack &stack, char *data, const Task &task, Index columns, bool column_major) {
    stack.data = data;
    stack.row_stride = task.item_bytes * (column_major ? 1 : columns);
    stack.column_stride = task.item_bytes * (column_major && columns > 1 ? task.n : 1);
    stack.axes = 1;
    stack.extent[0] = task.count;
    stack.stride[0] = task.item_bytes * task.n * columns;
}

bool run(const Routine &routine, const Job &job, Index threads) {
    std::fenv_t callers;  // XLA's threads flush subnormals to zero, and the contract does not
    std::fegetenv(&callers);
    std::fesetenv(FE_DFL_ENV);
    const bool done = Team(routine, job, threads).run();
    std::fesetenv(&callers);
    return done;
}

// `b` and the result are row-major, and have the task's `n` rows whichever side the triangle is on.
struct TriangularTask {
    Task task;
    Index left, adjoint, unit_diagonal;
};

struct TriangularJob : Job {
    TriangularTask known;
};

// BLAS sees the transpose of each matrix, and so the other triangle, on the other side.
void solve_triangular(const Job &job, Index begin, Index end, void *) {
    const auto &[task, left, adjoint, unit_diagonal] = static_cast<const TriangularJob &>(job).known;
    static const float ONE_SINGLE[] = {1, 0};
    static const double ONE_DOUBLE[] = {1, 0};
    const void *one = task.dtype % 2 ? static_cast<const void *>(ONE_DOUBLE) : ONE_SINGLE;
    const int rows = int(task.n), columns = int(task.columns), order = left ? rows : columns, step = 1;
    const char *uplo = task.upper ? "L" : "U", *diag = unit_diagonal ? "U" : "N", *op = adjoint ? "C" : "N";
    // trsv cannot conjugate without transposing.
    const bool is_vector = left ? columns == 1 && (!adjoint || task.dtype < COMPLEX64) : rows == 1;
    const Fortran &call = fortran[task.dtype];
    for (Index member = begin; member < end; ++member) {
        char *t = job.a.data + member * order * order * task.item_bytes, *x = job.result.member(member);
        std::memcpy(x, job.b.member(member), job.b.stride[0]);
        if (is_vector) {
            call.trsv(uplo, !left ? op : adjoint ? "N" : "T", diag, &order, t, &order, x, &step);
        } else {
            call.trsm(left ? "R" : "L", uplo, op, diag, &columns, &rows, one, t, &order, x, &columns);
        }
    }
}

}  // namespace

#define EXPORTED extern "C" __attribute__((visibility("default")))

// `third` is `info` to factor, or `b` to solve. Returns 0, or 1 if there was no memory for scratch.
EXPORTED int chol_xla_on_cpu(const char *engine, const void *known, char *a, char *result, char *third) {
    const Task &task = *static_cast<const Task *>(known);
    const bool factors = task.operation == FACTOR;
    Job job{};
    job.count = task.count;
    job.n = task.n;
    job.columns = task.columns;
    job.upper = task.upper;
    job.info = factors ? reinterpret_cast<std::int32_t *>(third) : nullptr;
    describe(job.a, a, task, task.n, task.upper);
    describe(job.b, third, task, task.columns, false);
    describe(job.result, result, task, task.columns, bool(task.column_major) != (factors && task.upper));
    return !run(engine_named(engine)->by_dtype[task.dtype].by_operation[task.operation], job, task.threads);
}

// JAX's own waits for XLA's thread pool from inside it, so as many at once as there are cores never end.
EXPORTED int chol_xla_solve_triangular(const void *known, char *triangle, char *b, char *result) {
    TriangularJob job{};
    job.known = *static_cast<const TriangularTask *>(known);
    const Task &task = job.known.task;
    job.count = task.count;
    job.a.data = triangle;
    describe(job.b, b, task, task.columns, false);
    describe(job.result, result, task, task.columns, false);
    return !run({1, [](const Job &) { return std::size_t{0}; }, solve_triangular}, job, task.threads);
}

}  // namespace chol
