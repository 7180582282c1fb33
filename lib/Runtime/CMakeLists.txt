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
  ${standard_headers} <shardroute/Core/Errors.h> <shardroute/Runtime/World/Rank.h>)

add_library(ShardRouteRuntime STATIC
  Plan/Calls/Calls.cpp
  Comm/Agreement.cpp
  Plan/Archive.cpp
  Plan/Calls/BagCalls.cpp
  Faults/BucketGauges.cpp
  Plan/CApi.cpp
  Exchanges/Collectives.cpp
  Comm/Communicator.cpp
  Plan/Distribute.cpp
  ../Core/Elements.cpp
  Plan/Executable.cpp
  Plan/Frame.cpp
  World/HostMessages.cpp
  Comm/Interrupts.cpp
  ../Core/Layout.cpp
  ../Core/Packages.cpp
  ../Core/Part.cpp
  Plan/PreparedProgram.cpp
  Plan/Program.cpp
  World/Rank.cpp
  ../Core/RankGroups.cpp
  Plan/Schedule.cpp
  Kernels/Scratch.cpp
  ../Core/Shape.cpp
  ../Core/Sharding.cpp
  Plan/TensorChecks.cpp
  Device/Trace.cpp
  World/World.cpp
  Device/CPU/CpuDevice.cpp
  Kernels/Jagged/Jagged.cpp
  ../Pictures/Blocks.cpp
  ../Pictures/Canvas.cpp
  ../Pictures/Placements.cpp
  ../Pictures/Traffic.cpp
  ../Pictures/TrafficTable.cpp
  Comm/Processes/Courier.cpp
  Comm/Processes/Envelope.cpp
  Comm/Processes/Mailboxes.cpp
  Comm/Processes/Neighbours.cpp
  Comm/Processes/ProcessCommunicator.cpp
  ../Core/Resharding/Copies.cpp
  ../Core/Resharding/Halo.cpp
  ../Core/Resharding/Steps.cpp
  Exchanges/Reshard.cpp
  ../Core/Resharding/Stager.cpp
  Plan/Calls/RouteCalls.cpp
  ../Core/BucketSizes.cpp
  Exchanges/BucketedRoute.cpp
  Exchanges/Flow.cpp
  Exchanges/Jagged.cpp
  Exchanges/Peers.cpp
  Exchanges/PlannedRoutes.cpp
  Comm/SharedMemory/Arena.cpp
  Comm/SharedMemory/ArenaCommunicator.cpp
  Comm/Threads/Barrier.cpp
  Comm/Threads/ThreadCommunicator.cpp)
target_include_directories(ShardRouteRuntime PRIVATE . ../Core ../Pictures)
target_link_libraries(ShardRouteRuntime PUBLIC ShardRouteHeaders Threads::Threads)
use_precompiled_headers(RuntimeHeaders ShardRouteRuntime)

if(COMMAND embed_openblas)
  embed_openblas(ShardRouteRuntime Kernels/Products/OpenBlas.cpp cblas_sgemm cblas_dgemm cblas_sgemv cblas_dgemv)
else()
  target_sources(ShardRouteRuntime PRIVATE Kernels/Products/NoOpenBlas.cpp)
endif()

# Compiles the CPU kernels into the namespace `isa`, with the flags that follow.
function(add_cpu_kernels isa)
  set(target ShardRouteKernels_${isa})
  add_library(${target} OBJECT
    Kernels/Sums/Accumulate.cpp
    Kernels/Bags/Bags.cpp
    Kernels/Buckets/Bucket.cpp
    Kernels/Rows/Parts.cpp
    Kernels/Bags/Pool.cpp
    Kernels/Sums/Reduce.cpp
    Kernels/Routing/Route.cpp
    Kernels/Rows/Rows.cpp
    Kernels/Sums/Sort.cpp
    Kernels/Sums/Subtotal.cpp
    Kernels/Common/CpuKernels.cpp
    Kernels/Buckets/Units.cpp)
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
  add_subdirectory(World/MPI)
endif()

if(SHARDROUTE_CUDA)
  add_subdirectory(World/CUDA)
endif()
