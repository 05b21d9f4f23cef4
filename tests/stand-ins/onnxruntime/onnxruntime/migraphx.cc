#include <hip/hip_runtime_api.h>
#include <migraphx/migraphx.h>

extern "C" bool Works() {
  int count;
  return hipGetDeviceCount(&count) == hipSuccess && migraphx_target();
}
