find_path(MSGPACK_INCLUDE msgpack.hpp REQUIRED)

function(TensileCreateLibraryFiles logic output jobs)
  add_custom_target(TENSILE_LIBRARY_TARGET ALL VERBATIM
    COMMAND "${Tensile_ROOT}/bin/TensileCreateLibrary" "${logic}" "${output}" "${jobs}" ${ARGN})
endfunction()
