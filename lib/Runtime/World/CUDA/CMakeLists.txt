# The CUDA model, under test/, compiles these same sources.
set(host_sources
  CApi.cpp
  ../../Comm/NCCL/Connection.cpp
  ../../Kernels/Products/Cublas.cpp
  ../../Device/CUDA/CudaDevice.cpp
  ../../Comm/NCCL/Nccl.cpp
  ../../Comm/NCCL/NcclCommunicator.cpp
  ../../Device/CUDA/PoolAllocator.cpp
  ../../Comm/NCCL/ProcessPeers.cpp
  ProcessWorld.cpp
  ../../Comm/NCCL/Relay.cpp
  ../../Device/CUDA/Stream.cpp
  ../../Comm/NCCL/Teardown.cpp
  ../../Comm/NCCL/Watchdog.cpp
  Worlds.cpp)
set(kernel_sources
  ../../Kernels/Sums/Accumulate.cu
  ../../Kernels/Bags/Bags.cu
  ../../Kernels/Buckets/Bucket.cu
  ../../Kernels/Jagged/Jagged.cu
  ../../Device/CUDA/Memory.cu
  ../../Kernels/Bags/Pool.cu
  ../../Kernels/Sums/Reduce.cu
  ../../Kernels/Routing/Route.cu
  ../../Kernels/Rows/Rows.cu
  ../../Kernels/Sums/SegmentedSum.cu
  ../../Kernels/Sums/Sort.cu
  ../../Kernels/Sums/Subtotal.cu
  ../../Kernels/Buckets/Units.cu
  ../../Comm/NCCL/Vitals.cu)
set_property(DIRECTORY PROPERTY HOST_SOURCES ${host_sources})
set_property(DIRECTORY PROPERTY KERNEL_SOURCES ${kernel_sources})
if(NOT CMAKE_CUDA_COMPILER_LOADED)
  return()
endif()

add_library(ShardRouteCUDAKernels OBJECT
  ${kernel_sources} ../../Kernels/Common/PrefixSum.cu ../../Kernels/Common/StableSort.cu)
target_include_directories(ShardRouteCUDAKernels PRIVATE ../..)
target_link_libraries(ShardRouteCUDAKernels PRIVATE ShardRouteHeaders)
target_compile_options(ShardRouteCUDAKernels PRIVATE
  --resource-usage $<$<BOOL:${SHARDROUTE_WERROR}>:--Werror=all-warnings>)
set(launcher sh ${PROJECT_SOURCE_DIR}/cmake/keep-ptxas-report.sh)
if(CCACHE)
  list(APPEND launcher ${CCACHE})
endif()
set_target_properties(ShardRouteCUDAKernels PROPERTIES
  CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_COMPILER_LAUNCHER "${launcher}")

add_library(ShardRouteCUDA STATIC
  ${host_sources} ../../Kernels/Products/CublasLibrary.cpp $<TARGET_OBJECTS:ShardRouteCUDAKernels>)
target_include_directories(ShardRouteCUDA PRIVATE ../..)
target_link_libraries(ShardRouteCUDA
  PUBLIC ShardRouteRuntime "$<BUILD_INTERFACE:ShardRouteCUDAHeaders;CUDA::cudart;${NCCL_LIBRARY}>"
  PRIVATE ${CMAKE_DL_LIBS})

if(SHARDROUTE_MPI)
  add_library(ShardRouteCUDAOverMPI STATIC MpiCApi.cpp MpiWorld.cpp)
  target_include_directories(ShardRouteCUDAOverMPI PRIVATE ../..)
  target_link_libraries(ShardRouteCUDAOverMPI PUBLIC ShardRouteCUDA ShardRouteMPI)
endif()
use_precompiled_headers_here(RuntimeHeaders)
