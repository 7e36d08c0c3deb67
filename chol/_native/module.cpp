// The module `chol._native.extension`. It uses the stable ABI, and links no framework and no CUDA library.
#include "module.h"

namespace {

int add_functions(PyObject *module) { return PyModule_AddFunctions(module, chol::CPU_FUNCTIONS); }

PyModuleDef_Slot SLOTS[] = {{Py_mod_exec, reinterpret_cast<void *>(add_functions)}, {0, nullptr}};

PyModuleDef MODULE = {
    PyModuleDef_HEAD_INIT, "chol._native.extension", nullptr, 0, nullptr, SLOTS, nullptr, nullptr, nullptr,
};

}  // namespace

extern "C" __attribute__((visibility("default"))) PyObject *PyInit_extension() { return PyModuleDef_Init(&MODULE); }
