// The way in to the CPU engines for the programs of xla.cpp, which chol/_xla/cpu.py writes.
#include "threads.h"

#include <cfenv>

namespace chol {
namespace {

// What is known before the buffers are. The operands are dense and row-major, and the result is dense.
struct Task {
    Index operation, dtype, item_bytes, threads;
    Index count, n, columns, upper, column_major;
};

const Engine &engine_named(const char *name) {
#ifdef __x86_64__
    if (!std::strcmp(name, "avx512")) return AVX512;
    if (!std::strcmp(name, "avx2")) return AVX2;
#endif
    return std::strcmp(name, "lapack") ? PORTABLE : LAPACK;
}

void describe(Stack &stack, char *data, const Task &task, Index columns, bool column_major) {
    stack.data = data;
    stack.row_stride = task.item_bytes * (column_major ? 1 : columns);
    stack.column_stride = task.item_bytes * (column_major && columns > 1 ? task.n : 1);
    stack.axes = 1;
    stack.extent[0] = task.count;
    stack.stride[0] = task.item_bytes * task.n * columns;
}

}  // namespace

// `third` is `info` to factor, or `b` to solve. Returns 0, or 1 if there was no memory for scratch.
extern "C" __attribute__((visibility("default"))) int chol_xla_on_cpu(const char *engine, const void *known, char *a,
                                                                      char *result, char *third) {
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
    const Routine &routine = engine_named(engine).by_dtype[task.dtype].by_operation[task.operation];

    std::fenv_t callers;  // XLA's threads flush subnormals to zero, and the contract does not
    std::fegetenv(&callers);
    std::fesetenv(FE_DFL_ENV);
    const bool done = Team(routine, job, task.threads).run();
    std::fesetenv(&callers);
    return !done;
}

}  // namespace chol
