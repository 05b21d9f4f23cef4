# Written by `forge init`. This toolchain file has forge build a recipe, and points CMake at the result.
set(FORGE_RECIPE "@RECIPE@" CACHE STRING "The recipe that this project is built against")
set(FORGE_PROFILE "$ENV{FORGE_PROFILE}" CACHE STRING "The profile to build it with, such as debug")
set(FORGE_ARGS "" CACHE STRING "A list of more arguments for forge, such as --with=NAME=VALUE")
set(FORGE_TOOLCHAIN "" CACHE STRING "A toolchain file of your own, which is read first")

if(NOT CMAKE_PLATFORM_INFO_DIR)
  message(FATAL_ERROR "forge.cmake is a toolchain file: use a preset, or give it to cmake --toolchain.")
endif()
get_filename_component(FORGE_SCRIPT "${CMAKE_PLATFORM_INFO_DIR}/../forge-toolchain.cmake" ABSOLUTE)
get_property(FORGE_IS_TRIAL GLOBAL PROPERTY IN_TRY_COMPILE)
get_property(FORGE_HAS_RUN GLOBAL PROPERTY FORGE_HAS_RUN)
if(NOT FORGE_IS_TRIAL AND NOT FORGE_HAS_RUN)
  set_property(GLOBAL PROPERTY FORGE_HAS_RUN TRUE)
  if(IS_ABSOLUTE "${FORGE_EXECUTABLE}" AND NOT EXISTS "${FORGE_EXECUTABLE}")
    unset(FORGE_EXECUTABLE CACHE)
  endif()
  find_program(FORGE_EXECUTABLE forge PATHS "$ENV{HOME}/.cargo/bin" "$ENV{USERPROFILE}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH)
  if(NOT FORGE_EXECUTABLE)
    message(FATAL_ERROR "This project gets its dependencies with forge, which was not found. "
      "Install it and put it on PATH, or name it with -DFORGE_EXECUTABLE=FILE.")
  endif()
  foreach(FORGE_ATTEMPT 1 2 3)
    execute_process(
      COMMAND "${FORGE_EXECUTABLE}" "--profile=${FORGE_PROFILE}" cmake-configure "${FORGE_RECIPE}"
        "--script=${FORGE_SCRIPT}" "--build-dir=${CMAKE_BINARY_DIR}" "--toolchain=${FORGE_TOOLCHAIN}" ${FORGE_ARGS}
      WORKING_DIRECTORY "${CMAKE_CURRENT_LIST_DIR}" RESULT_VARIABLE FORGE_RESULT)
    # 75 means that a file changed while forge ran.
    if(NOT FORGE_RESULT EQUAL 75)
      break()
    endif()
  endforeach()
  if(NOT FORGE_RESULT EQUAL 0)
    message(FATAL_ERROR "${FORGE_EXECUTABLE} could not build `${FORGE_RECIPE}` (${FORGE_RESULT}); see its output above.")
  endif()
endif()
include("${FORGE_SCRIPT}")
