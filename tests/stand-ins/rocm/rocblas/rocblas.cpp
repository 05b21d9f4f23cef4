#include <hip/hip_runtime_api.h>

extern "C" int rocblas_initialize() {
    int count;
    return hipGetDeviceCount(&count);
}
