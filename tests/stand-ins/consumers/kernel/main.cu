// Says which toolkit CMake found. With an argument, it also runs its kernel, which takes a GPU.

#include <cstdio>

__global__ void greet() { printf("hello\n"); }

int main(int argc, char**) {
  std::printf("%s: %s\n", TOOLKIT, cudaGetErrorName(cudaSuccess));
  if (argc == 1) return 0;
  greet<<<1, 1>>>();
  return cudaDeviceSynchronize();
}
