# Parsing headers is most of compiling a file, so each family of targets shares one result.

# Defines a set of precompiled headers.
function(add_precompiled_headers name)
  cmake_parse_arguments(arg "" "" "HEADERS;LIBRARIES" ${ARGN})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
  # Without a timestamp in it, ccache can reuse what was compiled against an equal header.
  target_compile_options(${name} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endfunction()

# Gives the set to those of the further targets that exist.
function(use_precompiled_headers name)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target} AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
      target_precompile_headers(${target} REUSE_FROM ${name})
      # An executable would have -fPIE.
      target_compile_options(${target} PRIVATE -fPIC)
    endif()
  endforeach()
endfunction()

# Gives the set to each target of this folder that has no other.
function(use_precompiled_headers_here name)
  get_directory_property(targets BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(own ${target} PRECOMPILE_HEADERS)
    get_target_property(reused ${target} PRECOMPILE_HEADERS_REUSE_FROM)
    get_target_property(sources ${target} SOURCES)
    if(NOT own AND NOT reused AND sources MATCHES "\\.cpp")
      use_precompiled_headers(${name} ${target})
    endif()
  endforeach()
endfunction()

set(standard_headers <algorithm> <array> <atomic> <bit> <chrono> <cmath> <condition_variable>
  <cstring> <functional> <iomanip> <map> <memory> <mutex> <numeric> <optional> <set> <span>
  <sstream> <string> <thread> <variant> <vector>)
