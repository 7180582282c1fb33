# Looks for the CUDA toolkit and NCCL, and declares SHARDROUTE_CUDA, which is on if both are there.

set(SHARDROUTE_NCCL_ROOT "" CACHE PATH
  "Where NCCL's include/ and lib/ are, such as site-packages/nvidia/nccl for the pip wheel")

# Sets `missing` to what the backend lacks on this machine, or to nothing.
macro(find_cuda_and_nccl missing)
  set(${missing} "")
  # The first whose runtime can load PTX.
  find_package(CUDAToolkit 12.8 QUIET)
  if(NOT CUDAToolkit_FOUND)
    set(${missing} "no CUDA toolkit of version 12.8 or later was found (set CUDAToolkit_ROOT)")
  else()
    find_path(NCCL_INCLUDE_DIR nccl.h
      HINTS ${SHARDROUTE_NCCL_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
    # The wheel has only the versioned name.
    find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
      HINTS ${SHARDROUTE_NCCL_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})
    if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
      set(${missing} "NCCL was not found (set SHARDROUTE_NCCL_ROOT)")
    else()
      file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "define NCCL_VERSION_CODE")
      string(REGEX MATCH "[0-9]+" nccl_version "${nccl_version}")
      if(NOT nccl_version GREATER_EQUAL 22600)
        set(${missing} "the NCCL in ${NCCL_INCLUDE_DIR} is older than 2.26")
      endif()
    endif()
  endif()
endmacro()

if(DEFINED SHARDROUTE_CUDA AND NOT SHARDROUTE_CUDA)
  message(STATUS "Skipping the CUDA backend, its model and their tests: SHARDROUTE_CUDA is off")
  return()
endif()
find_cuda_and_nccl(cuda_missing)
if(cuda_missing AND SHARDROUTE_CUDA)
  message(FATAL_ERROR "SHARDROUTE_CUDA is on, but ${cuda_missing}.")
elseif(cuda_missing)
  # Nothing is cached, so a toolkit that is installed later is found. A status would not show at
  # the log level that scripts/build.sh uses.
  message(WARNING "Skipping the CUDA backend, its model and their tests: ${cuda_missing}.")
  return()
endif()
option(SHARDROUTE_CUDA "Build the CUDA backend, which needs the toolkit and NCCL" ON)

add_library(ShardRouteCUDAHeaders INTERFACE)
# A wheel's nccl.h must win over one in the toolkit.
target_include_directories(ShardRouteCUDAHeaders SYSTEM INTERFACE
  ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})

if(SHARDROUTE_SANITIZERS)
  message(STATUS "Sanitizers cannot see a GPU, so the CUDA backend is built on its model only")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # Machine code for each, and PTX for the last, from which the driver serves later GPUs.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90-real 100)
endif()
if(NOT DEFINED CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  # These do not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
