get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(hsa-runtime64::hsa-runtime64 SHARED IMPORTED)
set_target_properties(hsa-runtime64::hsa-runtime64 PROPERTIES
  IMPORTED_LOCATION "${root}/lib/libhsa-runtime64.so.1"
  INTERFACE_INCLUDE_DIRECTORIES "${root}/include")
