#include <rocm-core/rocm_version.h>

#include "rocprofiler.h"

uint32_t rocprofiler_version_major() { return ROCM_VERSION_MAJOR; }
