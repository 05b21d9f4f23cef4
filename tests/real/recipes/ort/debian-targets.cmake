# Gives Debian's libraries the target names that ONNX Runtime's own copies have.
find_package(Protobuf MODULE REQUIRED GLOBAL)
find_package(Eigen3 CONFIG REQUIRED GLOBAL)

# pkgconf would take half a minute over the graph of Abseil's libraries, which RE2 needs.
file(GLOB abseil "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libabsl_*.so")
add_library(re2::re2 INTERFACE IMPORTED GLOBAL)
target_link_libraries(re2::re2 INTERFACE re2 -Wl,--push-state,--as-needed ${abseil} -Wl,--pop-state)
