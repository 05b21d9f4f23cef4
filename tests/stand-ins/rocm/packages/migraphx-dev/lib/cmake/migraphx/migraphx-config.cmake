foreach(name hipblaslt miopen rocblas)
  find_package(${name} REQUIRED CONFIG)
endforeach()
add_library(migraphx::c SHARED IMPORTED)
set_target_properties(migraphx::c PROPERTIES
  IMPORTED_LOCATION /opt/rocm-@RELEASE@/lib/libmigraphx_c.so.1
  INTERFACE_INCLUDE_DIRECTORIES /opt/rocm-@RELEASE@/include)
