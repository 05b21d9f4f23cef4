cmake_minimum_required(VERSION 3.20)
project(infer CXX)
find_package(onnxruntime CONFIG REQUIRED)
add_executable(infer infer.cpp)
target_compile_features(infer PRIVATE cxx_std_17)
target_link_libraries(infer onnxruntime::onnxruntime)
install(TARGETS infer)
# scripts/real-ort puts it here.
install(FILES mul_1.onnx DESTINATION share/infer)
