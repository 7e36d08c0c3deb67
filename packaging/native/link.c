/* The library inside chol-cu12 and chol-cu13. It wraps nothing; it is there for two checks.
 *
 * When it is compiled, every prototype and enum value that chol's ctypes bindings assume is compared with
 * NVIDIA's headers. binding.inc lists them, and is generated from the bindings themselves.
 *
 * When it is loaded, it links cuSOLVER and all that cuSOLVER needs through an $ORIGIN RPATH, and refers to
 * every function bound in them. So a release that lacks one fails at once, and `chol-wheels audit --range` can see
 * that without running anything. chol looks cuSOLVER's symbols up through this library's handle.
 */

#include <stddef.h>
#include <stdint.h>

/* cuda.h declares the versioned names that the driver exports, old ones included, only with this. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#undef __CUDA_API_VERSION_INTERNAL

#include <cublas_v2.h>
#include <cusolverDn.h>

/* A cast between function types draws this diagnostic unless both take the same number of arguments, each
 * passed in the same way: any pointer matches any other, and an enum matches an integer of its size. */
#pragma GCC diagnostic error "-Wcast-function-type"
/* That leaves what a pointer points to, which matters where a function writes a result through it. */
#pragma GCC diagnostic error "-Wincompatible-pointer-types"
#pragma GCC diagnostic error "-Wpointer-sign"

#define CONSTANT(name, value) _Static_assert(name == value, #name " differs from the binding's value");
#define PROTOTYPE(name, parameters, arguments)                                                \
    _Static_assert(sizeof(name arguments) == sizeof(int), #name " does not return a status"); \
    _Static_assert(sizeof((int (*) parameters) name), #name);
/* The driver's functions are only checked: referring to them would keep this from loading with no driver. */
#define FUNCTION(name, parameters, arguments) \
    PROTOTYPE(name, parameters, arguments)    \
    int (*const chol_##name) parameters = (int (*) parameters) name;

#include "binding.inc"
