# The conformance suite and the tests that only CUDA has, for real GPUs and for the model alike.
add_library(CudaSuite OBJECT CaptureTest.cpp PeerMemoryTest.cpp WatchdogTest.cpp)
target_link_libraries(CudaSuite PUBLIC LookupProgram ShardRouteCUDAHeaders)

add_library(CudaThreadsBackend OBJECT ThreadsBackend.cpp)
target_link_libraries(CudaThreadsBackend PUBLIC LookupProgram ShardRouteCUDAHeaders)

if(NOT TARGET ShardRouteCUDA)
  return()
endif()

add_executable(conformance-cuda)
target_link_libraries(conformance-cuda PRIVATE
  ConformanceSuite CudaSuite CudaThreadsBackend ShardRouteCUDA)
add_test(NAME conformance-cuda COMMAND conformance-cuda)

# Not a ctest: it needs NCCL to do what it does not support. The GPU kit runs it.
add_library(CudaProcessesBackend OBJECT ProcessesBackend.cpp)
target_link_libraries(CudaProcessesBackend PUBLIC LookupProgram ShardRouteCUDAHeaders)

if(SHARDROUTE_MPI)
  add_library(CudaMpiTest OBJECT MpiWorldTest.cpp)
  target_link_libraries(CudaMpiTest PUBLIC LookupProgram ShardRouteCUDAHeaders MPI::MPI_CXX)
  add_executable(cuda-mpi-test)
  target_link_libraries(cuda-mpi-test PRIVATE CudaMpiTest ShardRouteCUDAOverMPI)
  add_test(NAME cuda-mpi COMMAND ${SHARDROUTE_MPIRUN} 2 $<TARGET_FILE:cuda-mpi-test>
    --gtest_filter=*RunsAPlan*)
  add_test(NAME cuda-mpi-unavailable COMMAND ${SHARDROUTE_MPIRUN} 2 $<TARGET_FILE:cuda-mpi-test>
    --gtest_filter=*WithoutGpus*)
  set_tests_properties(cuda-mpi PROPERTIES
    SKIP_REGULAR_EXPRESSION "SKIPPED" ENVIRONMENT NCCL_SOCKET_IFNAME=lo)
  set_tests_properties(cuda-mpi-unavailable PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
endif()
set_tests_properties(conformance-cuda PROPERTIES
  SKIP_RETURN_CODE 77 ENVIRONMENT NCCL_SOCKET_IFNAME=lo)

add_executable(cuda-sort-bound-test SortBoundTest.cpp)
target_include_directories(cuda-sort-bound-test PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(cuda-sort-bound-test PRIVATE ShardRouteCUDA GTest::gtest_main)
add_test(NAME cuda-sort-bound COMMAND cuda-sort-bound-test)

add_test(NAME cuda-no-spills COMMAND ${CMAKE_COMMAND}
  "-DOBJECTS=$<TARGET_OBJECTS:ShardRouteCUDAKernels>" "-DARCHITECTURES=${CMAKE_CUDA_ARCHITECTURES}"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/NoSpills.cmake)

use_precompiled_headers_here(TestHeaders)
