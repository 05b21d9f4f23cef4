cmake_minimum_required(VERSION 3.20)
project(kernels CUDA)

add_executable(kernel main.cu)
foreach(part 0 1 2)
  add_library(part${part} OBJECT part.cu)
  target_compile_definitions(part${part} PRIVATE PART=${part})
  target_link_libraries(kernel PRIVATE part${part})
endforeach()
# nvcc puts its process id in the symbol table, and so in the build id.
target_link_options(kernel PRIVATE -s -Wl,--build-id=none)
install(TARGETS kernel)
