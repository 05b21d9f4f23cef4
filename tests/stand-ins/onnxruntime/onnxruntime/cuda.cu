#include <cudnn.h>

#include "cutlass.h"

__global__ void Square(float* values) { values[threadIdx.x] *= values[threadIdx.x]; }

extern "C" void Launch(float* values, int count) { Square<<<1, count>>>(values); }

extern "C" bool Works() { return cudnnGetVersion() == CUDNN_VERSION; }
