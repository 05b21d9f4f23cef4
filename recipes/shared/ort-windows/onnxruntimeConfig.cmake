if(NOT TARGET onnxruntime::onnxruntime)
  get_filename_component(_IMPORT_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(onnxruntime::onnxruntime SHARED IMPORTED)
  set_target_properties(onnxruntime::onnxruntime PROPERTIES
    IMPORTED_IMPLIB "${_IMPORT_PREFIX}/lib/onnxruntime.lib"
    IMPORTED_LOCATION "${_IMPORT_PREFIX}/bin/onnxruntime.dll"
    INTERFACE_INCLUDE_DIRECTORIES "${_IMPORT_PREFIX}/include/onnxruntime")
  unset(_IMPORT_PREFIX)
endif()
