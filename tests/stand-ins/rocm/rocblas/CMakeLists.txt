# Reads the settings that rocBLAS's own build does, with the same defaults.
cmake_minimum_required(VERSION 3.24.4)
project(rocblas LANGUAGES CXX)

option(BUILD_WITH_HIPBLASLT "" ON)
option(BUILD_WITH_PIP "" ON)
option(ROCM_SYMLINK_LIBS "" ON)
set(Tensile_CPU_THREADS "" CACHE STRING "")
if(BUILD_WITH_HIPBLASLT)
  find_package(hipblaslt REQUIRED CONFIG)
endif()
if(BUILD_WITH_PIP OR ROCM_SYMLINK_LIBS)
  message(FATAL_ERROR "BUILD_WITH_PIP needs the network, and ROCM_SYMLINK_LIBS makes the layout of ROCm 4")
endif()

find_package(Git REQUIRED)
find_package(ROCmCMakeBuildTools REQUIRED CONFIG)
find_package(hip REQUIRED CONFIG)
find_package(Tensile REQUIRED CONFIG)
find_library(ROCTX roctx64 REQUIRED)
include(ROCMCheckTargetIds)
rocm_check_target_ids(targets TARGETS "${GPU_TARGETS}")

TensileCreateLibraryFiles("${PROJECT_SOURCE_DIR}/library/src/blas3/Tensile/Logic/asm_full" Tensile
  "${Tensile_CPU_THREADS}" ${targets})
add_library(rocblas SHARED rocblas.cpp)
target_link_libraries(rocblas hip::host "${ROCTX}")
install(TARGETS rocblas)
install(DIRECTORY "${PROJECT_BINARY_DIR}/Tensile/library" DESTINATION lib/rocblas)
