// Adds up the numbers below 2^20, one in each thread.
#include <cstdio>
#include <cstdlib>

__global__ void add_index(unsigned long long* sum) { atomicAdd(sum, blockIdx.x * blockDim.x + threadIdx.x); }

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorName(error));
  std::exit(1);
}

int main() {
  cudaDeviceProp device;
  unsigned long long sum, *on_device;
  check(cudaGetDeviceProperties(&device, 0));
  check(cudaMalloc(&on_device, sizeof sum));
  check(cudaMemset(on_device, 0, sizeof sum));
  add_index<<<1024, 1024>>>(on_device);
  check(cudaGetLastError());
  check(cudaMemcpy(&sum, on_device, sizeof sum, cudaMemcpyDeviceToHost));
  std::printf("sum %llu on %s\n", sum, device.name);
}
