// What each source file adds to the module.
#pragma once

#include <Python.h>

namespace chol {

extern PyMethodDef CPU_FUNCTIONS[];

}  // namespace chol
