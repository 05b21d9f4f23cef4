#include <dlfcn.h>

#include "NvInfer.h"

/* Like TensorRT, this loads its builder's resources at run time. */
int getInferLibVersion(void) {
  if (!dlopen("libnvinfer_builder_resource.so.10.9.0", RTLD_NOW)) return 0;
  return NV_TENSORRT_MAJOR * 10000 + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH;
}
