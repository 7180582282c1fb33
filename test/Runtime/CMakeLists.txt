add_executable(runtime-test Comm/ThreadsTest.cpp)
target_include_directories(runtime-test PRIVATE ..)
target_link_libraries(runtime-test PRIVATE ShardRouteRuntime GTest::gmock GTest::gtest_main)
add_test(NAME runtime COMMAND runtime-test)

add_library(LookupProgram STATIC Plan/Lookup.cpp)
target_include_directories(LookupProgram PUBLIC ..)
target_link_libraries(LookupProgram PUBLIC ShardRouteRuntime GTest::gmock)

add_library(KernelData STATIC Kernels/KernelData.cpp)
target_include_directories(KernelData PUBLIC ..)
target_link_libraries(KernelData PUBLIC ShardRouteRuntime GTest::gmock)

# One suite for every backend. Each links it with a file that implements Conformance/Backend.h.
add_library(ConformanceSuite OBJECT
  Kernels/BagKernelsTest.cpp
  Kernels/BucketKernelsTest.cpp
  Exchanges/CollectivesTest.cpp
  Comm/CommunicatorTest.cpp
  Exchanges/JaggedTest.cpp
  Plan/PlanTest.cpp
  Kernels/ProductsTest.cpp
  Exchanges/ReshardTest.cpp
  Kernels/RoutingKernelsTest.cpp
  Kernels/RowKernelsTest.cpp
  Comm/SharingTest.cpp
  Kernels/StepKernelsTest.cpp
  Kernels/SumKernelsTest.cpp
  Kernels/UnitKernelsTest.cpp)
target_include_directories(ConformanceSuite PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(ConformanceSuite PUBLIC KernelData LookupProgram)

add_library(ThreadsBackend OBJECT Conformance/ThreadsBackend.cpp)
target_link_libraries(ThreadsBackend PUBLIC LookupProgram)
add_executable(conformance-threads)
target_link_libraries(conformance-threads PRIVATE ConformanceSuite ThreadsBackend GTest::gtest_main)
add_test(NAME conformance-threads COMMAND conformance-threads)

add_executable(cpu-kernels-test Kernels/CpuKernelsTest.cpp)
target_include_directories(cpu-kernels-test PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(cpu-kernels-test PRIVATE KernelData ThreadsBackend GTest::gtest_main)
add_test(NAME cpu-kernels COMMAND cpu-kernels-test)
if(TARGET ShardRouteKernels_avx2 AND NOT SHARDROUTE_SANITIZERS)
  add_test(NAME cpu-kernels-apart COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
    "-DOBJECTS=$<TARGET_OBJECTS:ShardRouteKernels_avx2>" -P ${CMAKE_CURRENT_SOURCE_DIR}/Kernels/Apart.cmake)
endif()

add_library(ThreadTransport STATIC Comm/ThreadTransport.cpp)
target_link_libraries(ThreadTransport PUBLIC LookupProgram)
add_library(ProcessesBackend OBJECT Conformance/ProcessesBackend.cpp)
target_link_libraries(ProcessesBackend PUBLIC ThreadTransport)
add_executable(conformance-processes Comm/ProcessesTest.cpp)
target_link_libraries(conformance-processes PRIVATE ConformanceSuite ProcessesBackend)
# Its kernels are those of threads, and it does not cut long blocks into messages.
set(suites Agreement Allocate Collectives Communicator Group Jagged *Plans Ragged Reshard Sharing
  *Wait)
list(JOIN suites ".*:" suites)
foreach(sharers all some none)
  add_test(NAME conformance-processes-${sharers} COMMAND conformance-processes ${sharers}
    --gtest_filter=${suites}.*-*LongerThanOneMessage)
endforeach()
add_test(NAME processes COMMAND conformance-processes --gtest_filter=Processes.*)

if(SHARDROUTE_MPI)
  add_library(MpiBackend OBJECT Conformance/MpiBackend.cpp)
  target_link_libraries(MpiBackend PUBLIC LookupProgram ShardRouteMPI)
  add_executable(conformance-mpi Comm/MpiSharingTest.cpp)
  target_link_libraries(conformance-mpi PRIVATE ConformanceSuite MpiBackend)
  add_test(NAME conformance-mpi COMMAND ${SHARDROUTE_MPIRUN} 5 $<TARGET_FILE:conformance-mpi>)
endif()

if(SHARDROUTE_CUDA)
  add_subdirectory(CUDA)
endif()

use_precompiled_headers_here(TestHeaders)
