cmake_minimum_required(VERSION 3.18)
project(inference CXX)

find_package(onnxruntime 1.24 REQUIRED)
add_executable(inference main.cpp)
target_compile_features(inference PRIVATE cxx_std_17)
target_link_libraries(inference PRIVATE onnxruntime::onnxruntime)
install(TARGETS inference)
