# Finds ONNX Runtime as KataGo does, by ONNXRUNTIME_ROOT alone.
cmake_minimum_required(VERSION 3.18)
project(providers C)

find_library(ONNXRUNTIME onnxruntime HINTS "${ONNXRUNTIME_ROOT}/lib" NO_DEFAULT_PATH REQUIRED)
add_executable(providers main.c)
target_include_directories(providers PRIVATE "${ONNXRUNTIME_ROOT}/include/onnxruntime")
target_link_libraries(providers PRIVATE "${ONNXRUNTIME}")
