find_package(Threads REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "dlpack/dlpack.h was not found. On Debian, install libdlpack-dev.")
endif()

add_library(ShardRouteHeaders INTERFACE)
target_include_directories(ShardRouteHeaders INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(ShardRouteHeaders SYSTEM INTERFACE
  $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
target_compile_features(ShardRouteHeaders INTERFACE cxx_std_20)
add_precompiled_headers(RuntimeHeaders LIBRARIES ShardRouteHeaders HEADERS
  ${standard_headers} <shardroute/Runtime/Errors.h> <shardroute/Runtime/Rank.h>)

add_library(ShardRouteRuntime STATIC
  ABI.cpp
  Agreement.cpp
  Archive.cpp
  BagABI.cpp
  BucketGauges.cpp
  CApi.cpp
  Collectives.cpp
  Communicator.cpp
  Distribute.cpp
  Elements.cpp
  Executable.cpp
  Frame.cpp
  HostMessages.cpp
  Interrupts.cpp
  Layout.cpp
  Packages.cpp
  Part.cpp
  PreparedProgram.cpp
  Program.cpp
  Rank.cpp
  RankGroups.cpp
  Schedule.cpp
  Scratch.cpp
  Shape.cpp
  Sharding.cpp
  TensorChecks.cpp
  Trace.cpp
  World.cpp
  CPU/CpuDevice.cpp
  CPU/Jagged.cpp
  Pictures/Blocks.cpp
  Pictures/Canvas.cpp
  Pictures/Placements.cpp
  Pictures/Traffic.cpp
  Pictures/TrafficTable.cpp
  Processes/Courier.cpp
  Processes/Envelope.cpp
  Processes/Mailboxes.cpp
  Processes/Neighbours.cpp
  Processes/ProcessCommunicator.cpp
  Reshard/Copies.cpp
  Reshard/Halo.cpp
  Reshard/Plan.cpp
  Reshard/Reshard.cpp
  Reshard/Stager.cpp
  Routes/ABI.cpp
  Routes/BucketSizes.cpp
  Routes/BucketedRoute.cpp
  Routes/Flow.cpp
  Routes/Jagged.cpp
  Routes/Peers.cpp
  Routes/PlannedRoutes.cpp
  SharedMemory/Arena.cpp
  SharedMemory/ArenaCommunicator.cpp
  Threads/Barrier.cpp
  Threads/ThreadCommunicator.cpp)
target_include_directories(ShardRouteRuntime PRIVATE .)
target_link_libraries(ShardRouteRuntime PUBLIC ShardRouteHeaders Threads::Threads)
use_precompiled_headers(RuntimeHeaders ShardRouteRuntime)

if(COMMAND embed_openblas)
  embed_openblas(ShardRouteRuntime CPU/Products.cpp cblas_sgemm cblas_dgemm cblas_sgemv cblas_dgemv)
else()
  target_sources(ShardRouteRuntime PRIVATE CPU/NoProducts.cpp)
endif()

# Compiles the CPU kernels into the namespace `isa`, with the flags that follow.
function(add_cpu_kernels isa)
  set(target ShardRouteKernels_${isa})
  add_library(${target} OBJECT
    CPU/Kernels/Accumulate.cpp
    CPU/Kernels/Bags.cpp
    CPU/Kernels/Bucket.cpp
    CPU/Kernels/Parts.cpp
    CPU/Kernels/Pool.cpp
    CPU/Kernels/Reduce.cpp
    CPU/Kernels/Route.cpp
    CPU/Kernels/Rows.cpp
    CPU/Kernels/Sort.cpp
    CPU/Kernels/Subtotal.cpp
    CPU/Kernels/Table.cpp
    CPU/Kernels/Units.cpp)
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE ShardRouteHeaders)
  target_compile_definitions(${target} PRIVATE SHARDROUTE_ISA=${isa})
  target_compile_options(${target} PRIVATE ${ARGN})
  # Optimized in every build type; see CPU/Kernels.h. Under a sanitizer that takes ten times as long,
  # so there the build type decides, and an unoptimized build needs a processor with AVX2.
  if(NOT SHARDROUTE_SANITIZERS)
    target_compile_options(${target} PRIVATE -O3)
  endif()
  # The loop pragmas are hints, which sanitizers defeat and g++ does not know.
  target_compile_options(${target} PRIVATE
    $<IF:$<CXX_COMPILER_ID:GNU>,-Wno-unknown-pragmas,-Wno-pass-failed>)
  target_sources(ShardRouteRuntime PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

add_cpu_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -mavx2 -mf16c)
endif()

if(SHARDROUTE_MPI)
  add_subdirectory(MPI)
endif()

if(SHARDROUTE_CUDA)
  add_subdirectory(CUDA)
endif()
