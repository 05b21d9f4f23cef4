cmake_minimum_required(VERSION 3.18)
project(hello-openvino CXX)

find_package(OpenVINO REQUIRED COMPONENTS Runtime)

# On Windows, OpenVINO's C++ library is for MSVC alone.
if(MINGW)
  enable_language(C)
  add_executable(hello-openvino main.c)
  target_link_libraries(hello-openvino PRIVATE openvino::runtime::c)
else()
  add_executable(hello-openvino main.cpp)
  target_compile_features(hello-openvino PRIVATE cxx_std_17)
  target_link_libraries(hello-openvino PRIVATE openvino::runtime)
endif()
install(TARGETS hello-openvino)
