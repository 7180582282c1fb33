# ShardRouteCUDAModel takes the place of ShardRouteCUDA and ShardRouteCUDAOverMPI in a test's link.
# It is the backend's own sources, with Model/ in place of the CUDA runtime, NCCL, NVTX, cuBLAS
# and CUB.

set(backend ${PROJECT_SOURCE_DIR}/lib/Runtime/World/CUDA)
get_directory_property(host_sources DIRECTORY ${backend} HOST_SOURCES)
get_directory_property(kernel_sources DIRECTORY ${backend} KERNEL_SOURCES)

# Kernels move rows as whatever type is widest, hence the aliasing.
set(as_cxx
  -include ${CMAKE_CURRENT_SOURCE_DIR}/Model/DeviceCode.h -fno-strict-aliasing -Wno-unknown-pragmas)
set_source_files_properties(${kernel_sources} DivisorTest.cu PlantedKernels.cu PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "${as_cxx}")

add_library(ShardRouteCUDAModel STATIC
  ${host_sources}
  ${kernel_sources}
  Model/Cublas.cpp
  Model/Events.cpp
  Model/Graphs.cpp
  Model/Kernels.cpp
  Model/Libraries.cpp
  Model/Machine.cpp
  Model/Memory.cpp
  Model/NcclCommunicators.cpp
  Model/NcclTransfers.cpp
  Model/Ptx/Accesses.cpp
  Model/Ptx/Floats.cpp
  Model/Ptx/Grid.cpp
  Model/Ptx/Integers.cpp
  Model/Ptx/Movement.cpp
  Model/Ptx/Parser.cpp
  Model/SharedAccesses.cpp
  Model/Streams.cpp
  Model/VirtualMemory.cpp)
target_include_directories(ShardRouteCUDAModel PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime PUBLIC ..)
target_link_libraries(ShardRouteCUDAModel PUBLIC ShardRouteRuntime ShardRouteCUDAHeaders)
if(SHARDROUTE_MPI)
  target_sources(ShardRouteCUDAModel PRIVATE ${backend}/MpiCApi.cpp ${backend}/MpiWorld.cpp)
  target_link_libraries(ShardRouteCUDAModel PUBLIC ShardRouteMPI)
endif()

string(REGEX MATCH "thread" finds_races "${SHARDROUTE_SANITIZERS}")
string(REGEX MATCH "address" finds_stray_reads "${SHARDROUTE_SANITIZERS}")
target_compile_definitions(ShardRouteCUDAModel PRIVATE NVTX_NO_IMPL PUBLIC
  SHARDROUTE_MODEL_FINDS_RACES=$<BOOL:${finds_races}>
  SHARDROUTE_MODEL_FINDS_STRAY_READS=$<BOOL:${finds_stray_reads}>)

add_executable(conformance-cuda-model
  BackendTest.cpp ContractsTest.cpp DivisorTest.cu ProcessWorldTest.cpp)
target_include_directories(conformance-cuda-model PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(conformance-cuda-model PRIVATE
  ConformanceSuite CudaSuite CudaThreadsBackend ShardRouteCUDAModel ThreadTransport)
# Under the sanitizers it takes longer than all others together, so it runs in parts, and first.
foreach(part RANGE 3)
  add_test(NAME conformance-cuda-model-${part} COMMAND conformance-cuda-model)
  set_tests_properties(conformance-cuda-model-${part} PROPERTIES
    COST 10 ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${part}")
endforeach()

add_executable(cuda-model-faults-test
  NcclFaultsTest.cpp PeerFaultsTest.cpp PlantedKernels.cu PtxFaultsTest.cpp RuntimeFaultsTest.cpp)
target_include_directories(cuda-model-faults-test PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(cuda-model-faults-test PRIVATE
  LookupProgram ShardRouteCUDAModel GTest::gtest_main)
add_test(NAME cuda-model-faults
  COMMAND cuda-model-faults-test --gtest_death_test_style=threadsafe)

if(TARGET CudaMpiTest)
  add_executable(cuda-model-mpi-test)
  target_link_libraries(cuda-model-mpi-test PRIVATE CudaMpiTest ShardRouteCUDAModel)
  add_test(NAME cuda-model-mpi COMMAND ${SHARDROUTE_MPIRUN} 1 $<TARGET_FILE:cuda-model-mpi-test>
    --gtest_filter=*RunsAPlan*)
endif()

if(SHARDROUTE_COMPILER AND TARGET ShardRouteCUDA)
  add_executable(shard-run-cuda-model)
  target_link_libraries(shard-run-cuda-model PRIVATE
    ShardRunMain ShardRunObjects ShardRunCuda $<TARGET_NAME_IF_EXISTS:ShardRunMpi>
    $<TARGET_NAME_IF_EXISTS:ShardRunCudaOverMpi> ShardRouteCUDAModel)
endif()

use_precompiled_headers(RuntimeHeaders ShardRouteCUDAModel)
use_precompiled_headers_here(TestHeaders)

if(TARGET _cuda)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  set(bindings ${PROJECT_SOURCE_DIR}/python/bindings)
  nanobind_add_module(cuda_model NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN shardroute
    PythonModule.cpp ${bindings}/CudaWorlds.cpp)
  target_include_directories(cuda_model PRIVATE ${bindings} ${PROJECT_SOURCE_DIR}/lib/Runtime)
  target_include_directories(cuda_model SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
  target_link_libraries(cuda_model PRIVATE ShardRouteShared ShardRouteCUDAModel)
  # PyTorch loads the real libraries into the process, for all to see.
  target_link_options(cuda_model PRIVATE -Wl,-Bsymbolic)
  set_target_properties(cuda_model PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
endif()
