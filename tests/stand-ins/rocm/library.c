/* Each of ROCm's libraries, chosen by a macro of its name. */

#if defined(amdhip64)
#include <hip/hip_runtime_api.h>

hipError_t hipGetDeviceCount(int *count) {
    *count = 1;
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    *properties = (hipDeviceProp_t){.name = "Stand-in Radeon", .pciDomainID = 0xffff};
    return hipSuccess;
}
#elif defined(migraphx_c)
#include <migraphx/migraphx.h>

const char *migraphx_target(void) { return "gpu"; }
#else
int rocm_stand_in(void) { return 1; }
#endif
