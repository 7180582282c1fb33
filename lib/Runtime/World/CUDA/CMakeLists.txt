# The CUDA model, under test/, compiles these same sources.
set(runtime ${PROJECT_SOURCE_DIR}/lib/Runtime)
sources_of(host_sources ${runtime}/Device/CUDA/*.cpp ${runtime}/Comm/NCCL/*.cpp
  ${runtime}/Kernels/Common/CudaKernels.cpp ${runtime}/Kernels/Products/Cublas.cpp *.cpp)
list(FILTER host_sources EXCLUDE REGEX "/Mpi[^/]*$")
sources_of(kernel_sources ${runtime}/*.cu)
# The model has its own versions of what CUB does.
set(cub_sources ${runtime}/Kernels/Common/PrefixSum.cu ${runtime}/Kernels/Common/StableSort.cu)
list(REMOVE_ITEM kernel_sources ${cub_sources})
set_property(DIRECTORY PROPERTY HOST_SOURCES ${host_sources})
set_property(DIRECTORY PROPERTY KERNEL_SOURCES ${kernel_sources})
if(NOT CMAKE_CUDA_COMPILER_LOADED)
  return()
endif()

add_library(ShardRouteCUDAKernels OBJECT ${kernel_sources} ${cub_sources})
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
