# The runtime is one archive. Its layers are object libraries, listed here from the lowest up.

find_package(Threads REQUIRED)

add_precompiled_headers(RuntimeHeaders LIBRARIES ShardRouteHeaders HEADERS
  ${standard_headers} <shardroute/Core/Errors.h> <shardroute/Runtime/World/Rank.h>)

add_library(ShardRouteRuntime STATIC)
target_include_directories(ShardRouteRuntime PRIVATE .)
target_link_libraries(ShardRouteRuntime PUBLIC ShardRouteCore Threads::Threads)

function(add_runtime_objects target)
  add_library(${target} OBJECT ${ARGN})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE ShardRouteHeaders)
endfunction()

# The parts for MPI and CUDA go into libraries of their own.
macro(add_layer name)
  sources_of(sources ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/(MPI|CUDA|NCCL)/[^/]*$")
  add_runtime_objects(ShardRoute${name}Layer ${sources})
  use_precompiled_headers(RuntimeHeaders ShardRoute${name}Layer)
  target_sources(ShardRouteRuntime PRIVATE $<TARGET_OBJECTS:ShardRoute${name}Layer>)
  list(APPEND below ShardRoute${name}Layer)
  check_layer(${name} OBJECTS ${below} LIBRARIES ShardRouteCore Threads::Threads)
endmacro()

# Compiles the CPU's kernels into the namespace `isa`, with the flags that follow.
function(add_cpu_kernels isa)
  set(target ShardRouteKernels_${isa})
  file(GLOB sources CONFIGURE_DEPENDS Kernels/*/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(Products/[^/]*|CudaKernels.cpp)$")
  add_runtime_objects(${target} ${sources})
  target_compile_definitions(${target} PRIVATE SHARDROUTE_ISA=${isa})
  # A square root that may set errno is not vectorized.
  target_compile_options(${target} PRIVATE -fno-math-errno ${ARGN})
  # Optimized in every build type; see Kernels/Common/Cpu.h. Under a sanitizer that takes ten times as long,
  # so there the build type decides, and an unoptimized build needs a processor with AVX2.
  if(NOT SHARDROUTE_SANITIZERS)
    target_compile_options(${target} PRIVATE -O3)
  endif()
  # The loop pragmas are hints, which sanitizers defeat and g++ does not know.
  target_compile_options(${target} PRIVATE
    $<IF:$<CXX_COMPILER_ID:GNU>,-Wno-unknown-pragmas,-Wno-pass-failed>)
  target_sources(ShardRouteRuntime PRIVATE $<TARGET_OBJECTS:${target}>)
  set(below ${below} ${target} PARENT_SCOPE)
endfunction()

set(below "")
add_layer(Device Device/*.cpp)
add_layer(Comm Comm/*.cpp)

add_cpu_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -mavx2 -mf16c)
endif()
add_runtime_objects(ShardRouteNoProducts Kernels/Products/NoOpenBlas.cpp)
list(APPEND below ShardRouteNoProducts)
if(COMMAND embed_openblas)
  embed_openblas(ShardRouteRuntime Kernels/Products/OpenBlas.cpp
    cblas_sgemm cblas_dgemm cblas_sgemv cblas_dgemv)
else()
  target_sources(ShardRouteRuntime PRIVATE $<TARGET_OBJECTS:ShardRouteNoProducts>)
endif()
add_layer(Kernels Kernels/Kernels.cpp Kernels/Scratch.cpp)

add_layer(World World/*.cpp Faults/*.cpp)
add_layer(Exchanges Exchanges/*.cpp)
add_layer(Plan Plan/*.cpp)

if(SHARDROUTE_MPI)
  add_subdirectory(World/MPI)
endif()
if(SHARDROUTE_CUDA)
  add_subdirectory(World/CUDA)
endif()
