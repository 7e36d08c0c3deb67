#include <cusolverDn.h>

int cusolver_major(void) {
    int major;
    return cusolverGetProperty(MAJOR_VERSION, &major) == CUSOLVER_STATUS_SUCCESS ? major : -1;
}
