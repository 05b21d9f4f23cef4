# The same program, as a user of the prefix builds it.
cmake_minimum_required(VERSION 3.20)
project(app C)
find_package(answer REQUIRED)
add_executable(app app.c)
target_include_directories(app PRIVATE "${FORGE_PREFIX}/include")
target_link_libraries(app answer)
