# For `cmake -C`: Debian's libraries take the place of the archives in deps.txt.
set(CMAKE_PROJECT_onnxruntime_INCLUDE "${CMAKE_CURRENT_LIST_DIR}/debian-targets.cmake" CACHE FILEPATH "")
set(FETCHCONTENT_FULLY_DISCONNECTED ON CACHE BOOL "")
set(FETCHCONTENT_TRY_FIND_PACKAGE_MODE ALWAYS CACHE STRING "" FORCE)
set(ONNX_CUSTOM_PROTOC_EXECUTABLE /usr/bin/protoc CACHE FILEPATH "")
set(safeint_SOURCE_DIR /usr/include/safeint CACHE PATH "")
set(FETCHCONTENT_SOURCE_DIR_CUDNN_FRONTEND "${CMAKE_CURRENT_LIST_DIR}/cudnn-frontend" CACHE PATH "")
