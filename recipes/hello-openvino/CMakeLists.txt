cmake_minimum_required(VERSION 3.18)
project(hello-openvino CXX)

find_package(OpenVINO REQUIRED COMPONENTS Runtime)

add_executable(hello-openvino main.cpp)
target_compile_features(hello-openvino PRIVATE cxx_std_17)
target_link_libraries(hello-openvino PRIVATE openvino::runtime)
install(TARGETS hello-openvino)
