// The sum is right only if the kernel of each object ran.
#include <cstdio>

template <int remainder>
void add_part(unsigned long long* sum);

int main() {
  cudaDeviceProp device{};
  unsigned long long sum = 0, *on_device = nullptr;
  cudaGetDeviceProperties(&device, 0);
  cudaMalloc(&on_device, sizeof sum);
  cudaMemset(on_device, 0, sizeof sum);
  add_part<0>(on_device);
  add_part<1>(on_device);
  add_part<2>(on_device);
  cudaMemcpy(&sum, on_device, sizeof sum, cudaMemcpyDeviceToHost);
  if (cudaError_t error = cudaGetLastError()) {
    std::fprintf(stderr, "%s\n", cudaGetErrorName(error));
    return 1;
  }
  std::printf("sum %llu on %s\n", sum, device.name);
}
