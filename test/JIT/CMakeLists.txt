add_library(ApiSuite OBJECT ApiTest.cpp HaloTest.cpp MeshTest.cpp StrategiesTest.cpp TrainingTest.cpp)
target_link_libraries(ApiSuite PUBLIC LookupProgram ShardRouteJIT)

# The sanitizers replace the allocator themselves.
if(NOT SHARDROUTE_SANITIZERS)
  set(allocation_test AllocationTest.cpp)
  target_sources(ApiSuite PRIVATE LeakTest.cpp)
endif()

add_executable(api-threads CodeSharingTest.cpp ${allocation_test})
target_compile_definitions(api-threads PRIVATE TRANSPORT_WARMS_UP=false)
target_link_libraries(api-threads PRIVATE ApiSuite ThreadsBackend GTest::gtest_main)
add_test(NAME api-threads COMMAND api-threads)

add_executable(api-processes ${allocation_test})
target_compile_definitions(api-processes PRIVATE TRANSPORT_WARMS_UP=false)
target_link_libraries(api-processes PRIVATE ApiSuite ProcessesBackend)
add_test(NAME api-processes-all COMMAND api-processes all)
add_test(NAME api-processes-some COMMAND api-processes some --gtest_filter=Run.*:Halo.*:Direct.*)

if(SHARDROUTE_MPI)
  add_executable(api-mpi ${allocation_test})
  target_compile_definitions(api-mpi PRIVATE TRANSPORT_WARMS_UP=true)
  target_link_libraries(api-mpi PRIVATE ApiSuite MpiBackend)
  add_test(NAME api-mpi COMMAND ${SHARDROUTE_MPIRUN} 4 $<TARGET_FILE:api-mpi>)
endif()

if(SHARDROUTE_CUDA)
  add_executable(api-cuda-model CudaCApiTest.cpp CudaKernelsTest.cpp CudaLaunchesTest.cpp)
  target_link_libraries(api-cuda-model PRIVATE ApiSuite CudaThreadsBackend ShardRouteCUDAModel)
  add_test(NAME api-cuda-model COMMAND api-cuda-model)
endif()

add_executable(c-api-test c_api_test.c)
target_link_libraries(c-api-test PRIVATE ShardRouteJIT)
add_test(NAME c-api COMMAND c-api-test)

use_precompiled_headers_here(TestHeaders)
