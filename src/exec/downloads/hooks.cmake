# Gives FetchContent, ExternalProject and CPM the recipe's `fetch-content` sources, and notes what
# else they would download. forge has set the global properties FORGE_PINNED and FORGE_OFFLINE.
#
# Only the download is replaced, so patch commands, SOURCE_DIR and the rest work as the project
# wrote them; FETCHCONTENT_SOURCE_DIR_<NAME> would skip them. CMake has no hook for that, so this
# watches variables of its modules. Where one is renamed, forge reports the pin as unused.
get_property(forge_hooked GLOBAL PROPERTY FORGE_HOOKS SET)
if(forge_hooked OR CMAKE_VERSION VERSION_LESS 3.11)
  return()
endif()
# Or these would reach a project that asks for no version of CMake.
cmake_policy(PUSH)
cmake_policy(VERSION 3.11)
set_property(GLOBAL PROPERTY FORGE_HOOKS "${CMAKE_CURRENT_LIST_DIR}")

function(forge_note line)
  get_property(hooks GLOBAL PROPERTY FORGE_HOOKS)
  file(APPEND "${hooks}/notes" "${line}\n")
endfunction()

# The folder that is pinned under this name, or nothing.
function(forge_use_pinned name result)
  get_property(hooks GLOBAL PROPERTY FORGE_HOOKS)
  get_property(pinned GLOBAL PROPERTY FORGE_PINNED)
  string(TOLOWER "${name}" name)
  set(${result} "" PARENT_SCOPE)
  if(name IN_LIST pinned)
    forge_note("used\t${name}")
    set(${result} "${hooks}/pinned/${name}" PARENT_SCOPE)
  endif()
endfunction()

function(forge_lone_file name folder result)
  string(REGEX REPLACE "([][*?])" "[\\1]" literal "${folder}")
  file(GLOB files "${literal}/*")
  list(LENGTH files count)
  if(NOT count EQUAL 1 OR IS_DIRECTORY "${files}")
    message(FATAL_ERROR "The project takes `${name}` as one file. Add `unpack = false` to its source in the recipe.")
  endif()
  set(${result} "${files}" PARENT_SCOPE)
endfunction()

function(forge_option options key result)
  set(${result} "" PARENT_SCOPE)
  if(";${options}" MATCHES ";${key};([^;]*)")
    set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
  endif()
endfunction()

# Sets forge_options to ExternalProject's `options`, with the pinned source as the download. They
# are edited as text, which keeps empty and escaped items.
function(forge_redirect name options is_whole)
  forge_use_pinned("${name}" folder)
  if(folder)
    # These CVS options take any values, and mean nothing without a CVS repository.
    string(REGEX REPLACE ";((GIT|SVN|HG|CVS)_REPOSITORY|URL|DOWNLOAD_COMMAND);" ";CVS_TAG;" options ";CVS_MODULE;none;${options}")
    if(is_whole)
      forge_lone_file("${name}" "${folder}" file)
      set(options "URL;${file}${options}")
    else()
      get_property(hooks GLOBAL PROPERTY FORGE_HOOKS)
      set(copy "${CMAKE_COMMAND};-Dfrom=${folder};-Dto=<SOURCE_DIR>;-P;${hooks}/copy.cmake")
      set(options "DOWNLOAD_COMMAND;${copy}${options}")
    endif()
  elseif(NOT ";${options};" MATCHES ";DOWNLOAD_COMMAND;")
    forge_option("${options}" GIT_REPOSITORY repository)
    forge_option("${options}" GIT_TAG tag)
    forge_option("${options}" URL url)
    forge_option("${options}" URL_HASH hash)
    if(repository)
      forge_note("git\t${name}\t${repository}\t${tag}")
    elseif(url AND is_whole)
      forge_note("file\t${name}\t${url}\t${hash}")
    elseif(url)
      forge_note("archive\t${name}\t${url}\t${hash}")
    endif()
  endif()
  set(forge_options "${options}" PARENT_SCOPE)
endfunction()

# FetchContent reads this variable once it has parsed the options of a dependency that it needs.
function(forge_on_populate variable access)
  if(access MATCHES "READ" AND DEFINED contentName AND NOT forge_redirected)
    forge_redirect("${contentName}" "${ARG_UNPARSED_ARGUMENTS}" "${ARG_DOWNLOAD_NO_EXTRACT}")
    set(ARG_UNPARSED_ARGUMENTS "${forge_options}" PARENT_SCOPE)
    set(forge_redirected TRUE PARENT_SCOPE)
  endif()
endfunction()
variable_watch(ARG_SUBBUILD_DIR forge_on_populate)

# ExternalProject_Add sets this variable first. Only a macro sees that function's own ARGN.
# FetchContent's sub-builds call it too.
macro(forge_on_external_project variable access)
  if("${access}" STREQUAL "MODIFIED_ACCESS" AND "${CMAKE_CURRENT_FUNCTION}" STREQUAL "ExternalProject_Add")
    set(forge_variable ARGN)
    string(REGEX REPLACE "-populate$" "" forge_name "${name}")
    # Its stamps hide an edit of the sources from a build that goes on in this directory.
    string(FIND "${${forge_variable}}" "$ENV{SRC}" forge_at)
    if(forge_at GREATER -1 AND NOT "${name}" MATCHES "-populate$")
      forge_note("nested")
    endif()
    forge_option("${${forge_variable}}" DOWNLOAD_NO_EXTRACT forge_is_whole)
    forge_redirect("${forge_name}" "${${forge_variable}}" "${forge_is_whole}")
    set(ARGN "${forge_options}")
  endif()
endmacro()
variable_watch(_EP_CMP0097 forge_on_external_project)

# A project that does not carry CPM.cmake downloads it to this path, unless it is there already.
function(forge_on_cpm variable access path)
  if(access STREQUAL "MODIFIED_ACCESS" AND IS_ABSOLUTE "${path}")
    forge_use_pinned(CPM.cmake folder)
    if(folder)
      forge_lone_file(CPM.cmake "${folder}" file)
      configure_file("${file}" "${path}" COPYONLY)
    elseif(CPM_DOWNLOAD_VERSION AND NOT EXISTS "${path}")
      set(url "https://github.com/cpm-cmake/CPM.cmake/releases/download/v${CPM_DOWNLOAD_VERSION}/CPM.cmake")
      forge_note("file\tCPM.cmake\t${url}\tSHA256=${CPM_HASH_SUM}")
    endif()
  endif()
endfunction()
variable_watch(CPM_DOWNLOAD_LOCATION forge_on_cpm)

# CMake's script for a download would try again for 85 seconds. It is still tried once, because the
# file may be there already. This variable holds code for that script.
function(forge_on_download_script variable access code)
  if(access STREQUAL "MODIFIED_ACCESS" AND DEFINED REMOTE AND NOT code MATCHES "download_retry_codes")
    set(NETRC_CODE "${code}\nset(download_retry_codes \"\")" PARENT_SCOPE)
  endif()
endfunction()

# A newer CMake keeps the toolchain file from FetchContent's sub-builds. This variable holds code for them.
function(forge_on_sub_build variable access code)
  if(access STREQUAL "MODIFIED_ACCESS" AND NOT code MATCHES "FORGE_OFFLINE")
    get_property(hooks GLOBAL PROPERTY FORGE_HOOKS)
    set(offline "set_property(GLOBAL PROPERTY FORGE_OFFLINE true)\ninclude([==[${hooks}/hooks.cmake]==])\n")
    set(${variable} "${code}${offline}" PARENT_SCOPE)
  endif()
endfunction()

function(forge_set_up_downloads)
  get_property(offline GLOBAL PROPERTY FORGE_OFFLINE)
  if(offline)
    variable_watch(NETRC_CODE forge_on_download_script)
    variable_watch(__FETCHCONTENT_CACHED_INFO forge_on_sub_build)
  endif()
  # With a value, FetchContent looks for no installed package. With a false one, it still populates.
  get_property(pinned GLOBAL PROPERTY FORGE_PINNED)
  foreach(name IN LISTS pinned)
    string(TOUPPER "${name}" name)
    set(FETCHCONTENT_SOURCE_DIR_${name} OFF CACHE STRING "The recipe pins this dependency")
  endforeach()
endfunction()
forge_set_up_downloads()
cmake_policy(POP)
