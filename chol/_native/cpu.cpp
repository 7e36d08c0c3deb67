// Python's way in to the CPU engines: buffers become a Job, which runs without the GIL. See extension.pyi.
#include "module.h"

#include "fortran.h"
#include "threads.h"

namespace chol {
namespace {

constexpr char CODES[] = "fdFD";
constexpr Index ITEM_BYTES[DTYPES] = {4, 8, 8, 16};

struct InstructionSet {
    const char *name;
    const Engine &by_members, &by_rows;
    bool (*usable)();
};

// Widest first.
const InstructionSet INSTRUCTION_SETS[] = {
#ifdef __x86_64__
    {"avx512", AVX512, AVX512_ROWS,
     [] { return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"); }},
    {"avx2", AVX2, AVX2_ROWS, [] { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }},
#endif
    {"portable", PORTABLE, PORTABLE_ROWS, [] { return true; }},
};

class Buffer {
  public:
    Buffer() { view.obj = nullptr; }
    Buffer(const Buffer &) = delete;
    ~Buffer() { PyBuffer_Release(&view); }

    bool take(PyObject *array, int flags) { return PyObject_GetBuffer(array, &view, flags) == 0; }
    Index extent(int from_end) const { return from_end <= view.ndim ? view.shape[view.ndim - from_end] : 1; }
    Index stride(int from_end) const { return extent(from_end) > 1 ? view.strides[view.ndim - from_end] : 0; }

    Py_buffer view;
};

void transpose(Stack &stack) {
    const Index row_stride = stack.row_stride;
    stack.row_stride = stack.column_stride;
    stack.column_stride = row_stride;
}

// `array` as rows x columns matrices, broadcast to the batch of `result`. False if it has another shape.
bool describe(Stack &stack, const Buffer &array, const Buffer &result, Index rows, Index columns) {
    const int axes = result.view.ndim;
    if (array.view.ndim < 2 || array.view.ndim > axes || array.view.itemsize != result.view.itemsize) return false;
    stack.data = static_cast<char *>(array.view.buf);
    stack.row_stride = rows > 1 ? array.stride(2) : array.view.itemsize;
    stack.column_stride = columns > 1 ? array.stride(1) : array.view.itemsize;
    stack.axes = 1;
    stack.extent[0] = 1;
    stack.stride[0] = 0;
    for (int axis = 3; axis <= axes; ++axis) {
        const Index extent = result.extent(axis), stride = array.stride(axis);
        if (array.extent(axis) != extent && array.extent(axis) != 1) return false;
        if (extent == 1) continue;
        int last = stack.axes - 1;
        if (stack.extent[last] > 1 && stride == stack.extent[last] * stack.stride[last]) {
            stack.extent[last] *= extent;
            continue;
        }
        if (stack.extent[last] > 1) last = stack.axes++;
        stack.extent[last] = extent;
        stack.stride[last] = stride;
    }
    return array.extent(2) == rows && array.extent(1) == columns;
}

bool is_gapless(const Job &job, Index item) {
    const Stack &result = job.result;
    const bool row_major = result.column_stride == item && (job.n == 1 || result.row_stride == job.columns * item);
    const bool column_major = result.row_stride == item && (job.columns == 1 || result.column_stride == job.n * item);
    const bool adjacent = job.count == 1 || (result.axes == 1 && result.stride[0] == job.n * job.columns * item);
    return (row_major || column_major) && adjacent;
}

PyObject *refuse(const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    return nullptr;
}

// (engine, threads, code, upper, a, result), and then `info` to factor or `b` to solve. A TRIANGULAR solve ends in
// `unit_diagonal`.
template <Operation O, bool TRIANGULAR>
PyObject *run(PyObject *, PyObject *const *arguments, Py_ssize_t given) {
    if (given != (O == INVERSE ? 6 : 7 + TRIANGULAR)) return refuse("wrong number of arguments");
    const Index threads = PyLong_AsSsize_t(arguments[1]);
    const char *code = threads == -1 && PyErr_Occurred() ? nullptr : PyUnicode_AsUTF8AndSize(arguments[2], nullptr);
    const int upper = code ? PyObject_IsTrue(arguments[3]) : -1;
    Buffer a, result, third;
    if (upper < 0 || !a.take(arguments[4], PyBUF_STRIDES) || !result.take(arguments[5], PyBUF_STRIDED)) return nullptr;
    if (O != INVERSE && !third.take(arguments[6], O == FACTOR ? PyBUF_CONTIG : PyBUF_STRIDES)) return nullptr;

    const char *known = *code ? std::strchr(CODES, *code) : nullptr;
    if (!known || result.view.itemsize != ITEM_BYTES[known - CODES]) return refuse("wrong dtype");
    const char *name = PyUnicode_AsUTF8AndSize(arguments[0], nullptr);
    const Engine *engine = name ? engine_named(name) : nullptr;
    if (!engine) return refuse("no such engine on this machine");
    if (TRIANGULAR && (engine == &LAPACK || known - CODES >= COMPLEX64)) return refuse("wrong engine or dtype");
    if (result.view.len == 0 || result.view.ndim > MAX_AXES) return refuse("the result is empty");

    Job job;
    const Index n = job.n = result.extent(2), columns = job.columns = O == SOLVE ? result.extent(1) : n;
    job.count = result.view.len / result.view.itemsize / (n * result.extent(1));
    job.upper = upper;
    job.triangular = TRIANGULAR;
    job.unit_diagonal = TRIANGULAR && arguments[7] == Py_True;
    job.info = O == FACTOR ? static_cast<std::int32_t *>(third.view.buf) : nullptr;
    const bool shapes_agree = describe(job.a, a, result, n, n) && describe(job.result, result, result, n, columns) &&
                              (O != SOLVE || describe(job.b, third, result, n, columns)) &&
                              (O != FACTOR || third.view.len == job.count * Index(sizeof *job.info));
    if (!shapes_agree) return refuse("the arrays' shapes or dtypes differ");
    if (!is_gapless(job, result.view.itemsize)) return refuse("the result has gaps");
    if (upper) transpose(job.a);
    if (upper && O == FACTOR) transpose(job.result);

    PyThreadState *state = PyEval_SaveThread();
    const bool done = Team(engine->by_dtype[known - CODES].by_operation[O], job, threads).run();
    PyEval_RestoreThread(state);
    return done ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

PyObject *instruction_sets(PyObject *, PyObject *) {
    PyObject *names = PyList_New(0);
    for (const InstructionSet &each : INSTRUCTION_SETS) {
        if (!names || !each.usable()) continue;
        PyObject *name = PyUnicode_FromString(each.name);
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

// A Cython capsule is named for its function's prototype, which shows the width of LAPACK's integers.
template <class Function>
bool bind(Function &function, PyObject *capsules, char prefix, const char *routine) {
    char name[8] = {prefix};
    std::strcpy(name + 1, routine);
    PyObject *capsule = PyDict_GetItemString(capsules, name);
    const char *prototype = capsule && PyCapsule_CheckExact(capsule) ? PyCapsule_GetName(capsule) : nullptr;
    if (!prototype || !std::strstr(prototype, "char *, int *, ")) return false;
    function = reinterpret_cast<Function>(PyCapsule_GetPointer(capsule, prototype));
    return true;
}

PyObject *bind_lapack(PyObject *, PyObject *capsules) {
    Fortran found[DTYPES];
    for (int dtype = 0; dtype < DTYPES; ++dtype) {
        Fortran &own = found[dtype];
        const char prefix = "sdcz"[dtype];
        const auto take = [&](auto &function, const char *name) { return bind(function, capsules, prefix, name); };
        const bool bound = take(own.potrf, "potrf") && take(own.potrs, "potrs") && take(own.trtri, "trtri") &&
                           take(own.lauum, "lauum") && take(own.trsv, "trsv") && take(own.trmm, "trmm") &&
                           take(own.trsm, "trsm") && take(own.herk, dtype < COMPLEX64 ? "syrk" : "herk");
        if (!bound) return Py_NewRef(Py_False);
    }
    if (!fortran[0].potrf) std::memcpy(fortran, found, sizeof found);  // another thread may be using them
    return Py_NewRef(Py_True);
}

template <Operation O, bool TRIANGULAR = false>
PyMethodDef entry(const char *name) {
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(run<O, TRIANGULAR>)), METH_FASTCALL,
            nullptr};
}

}  // namespace

const Engine *engine_named(const char *name) {
    for (const InstructionSet &each : INSTRUCTION_SETS) {
        const std::size_t length = std::strlen(each.name);
        if (std::strncmp(name, each.name, length) || !each.usable()) continue;
        return !name[length] ? &each.by_members : !std::strcmp(name + length, "-rows") ? &each.by_rows : nullptr;
    }
    return !std::strcmp(name, "lapack") && fortran[DTYPES - 1].trsv ? &LAPACK : nullptr;
}

PyMethodDef CPU_FUNCTIONS[] = {
    entry<FACTOR>("factor"),
    entry<SOLVE>("solve"),
    entry<SOLVE, true>("solve_triangular"),
    entry<INVERSE>("inverse"),
    {"instruction_sets", instruction_sets, METH_NOARGS, nullptr},
    {"bind_lapack", bind_lapack, METH_O, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

}  // namespace chol
