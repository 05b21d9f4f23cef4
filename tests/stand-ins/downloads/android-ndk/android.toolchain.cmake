# Takes the settings that the NDK's own file takes.
if(NOT ANDROID_ABI MATCHES "^(arm64-v8a|x86_64)$" OR NOT ANDROID_PLATFORM MATCHES "^android-[0-9]+$")
  message(FATAL_ERROR "No such target: ${ANDROID_ABI} ${ANDROID_PLATFORM}")
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ANDROID_ABI ANDROID_PLATFORM)

# Version 1 keeps CMake from looking for the rest of an NDK.
set(CMAKE_SYSTEM_NAME Android)
set(CMAKE_SYSTEM_VERSION 1)
# Where CMake is not told the NDK's version, it asks for gold to optimise at link time.
if(DEFINED ANDROID_USE_LEGACY_TOOLCHAIN_FILE AND NOT ANDROID_USE_LEGACY_TOOLCHAIN_FILE)
  set(ANDROID_NDK_MAJOR 28)
  set(ANDROID_NDK_MINOR 0)
endif()
string(REPLACE arm64-v8a aarch64 CMAKE_SYSTEM_PROCESSOR ${ANDROID_ABI})
string(REPLACE "android-" "${CMAKE_SYSTEM_PROCESSOR}-linux-android" CMAKE_C_COMPILER_TARGET ${ANDROID_PLATFORM})
set(CMAKE_CXX_COMPILER_TARGET ${CMAKE_C_COMPILER_TARGET})

get_filename_component(llvm "${CMAKE_CURRENT_LIST_DIR}/../../toolchains/llvm/prebuilt/linux-x86_64" ABSOLUTE)
set(CMAKE_C_COMPILER "${llvm}/bin/clang")
set(CMAKE_CXX_COMPILER "${llvm}/bin/clang++")
set(CMAKE_SYSROOT "${llvm}/sysroot")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
