#include <hsa/hsa.h>

extern "C" uint32_t rocprofiler_version_major();
