#include <rocm-core/rocm_version.h>
#include <stdio.h>

#ifdef LIKWID_WITH_ROCMON
#include <amd_smi/amdsmi.h>
#include <hip/hip_runtime_api.h>
#include <rocprofiler.h>

int rocmon_init(void) { return 0; }
#endif

int main(void) { printf("%s %d.%d.%d\n", ACCESSMODE, ROCM_VERSION_MAJOR, ROCM_VERSION_MINOR, ROCM_VERSION_PATCH); }
