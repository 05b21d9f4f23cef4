#include <NvOnnxParser.h>

extern "C" bool Works() { return getInferLibVersion() / 10000 == NV_TENSORRT_MAJOR; }
