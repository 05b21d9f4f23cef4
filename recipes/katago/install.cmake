# KataGo's build installs nothing. CMake reads this at its project(), on Linux and Windows alike.
cmake_language(DEFER CALL install TARGETS katago)
install(FILES "${CMAKE_SOURCE_DIR}/../LICENSE" DESTINATION .)

file(READ "${CMAKE_SOURCE_DIR}/configs/gtp_example.cfg" example)
file(WRITE "${CMAKE_BINARY_DIR}/release/gtp_example.cfg" "${example}\nonnxProvider = ${ONNX_PROVIDER}\n")
install(FILES "${CMAKE_BINARY_DIR}/release/gtp_example.cfg" DESTINATION share/katago)
