cmake_minimum_required(VERSION 3.18)
project(kernel CUDA CXX)

find_package(CUDAToolkit 12.8 REQUIRED)
add_executable(kernel main.cu)
set_target_properties(kernel PROPERTIES CUDA_ARCHITECTURES 90 CUDA_RUNTIME_LIBRARY Shared)
target_compile_definitions(kernel PRIVATE TOOLKIT="${CUDAToolkit_BIN_DIR}")
target_link_libraries(kernel PRIVATE CUDA::cudart)
install(TARGETS kernel)
