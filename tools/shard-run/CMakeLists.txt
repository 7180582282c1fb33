# Objects, not an archive: nothing refers to the backends, which register themselves. The tests
# link these again, with a model in place of CUDA.
add_library(ShardRunObjects OBJECT
  Backends/Backend.cpp
  Check.cpp
  CommsTrace.cpp
  EmitObject.cpp
  Job.cpp
  LocalTensor.cpp
  NpyHeader.cpp
  NpyReader.cpp
  Options.cpp
  Recipe.cpp
  Reports.cpp
  Signature.cpp
  TensorFiles.cpp
  shard-run.cpp)
target_include_directories(ShardRunObjects PRIVATE .)
target_link_libraries(ShardRunObjects PUBLIC ShardRouteJIT ShardRoutePictures ShardToolsCommon)

add_tool_main(ShardRun runMain)
add_executable(shard-run)
target_link_libraries(shard-run PRIVATE ShardRunMain ShardRunObjects)

if(SHARDROUTE_MPI)
  add_library(ShardRunMpi OBJECT Backends/Mpi.cpp)
  target_include_directories(ShardRunMpi PRIVATE .)
  target_link_libraries(ShardRunMpi PUBLIC ShardRouteJIT ShardRouteMPI)
  target_link_libraries(shard-run PRIVATE ShardRunMpi)
endif()
if(TARGET ShardRouteCUDA)
  add_library(ShardRunCuda OBJECT Backends/Cuda.cpp)
  target_include_directories(ShardRunCuda PRIVATE .)
  target_link_libraries(ShardRunCuda PUBLIC ShardRouteJIT ShardRouteCUDAHeaders)
  target_link_libraries(shard-run PRIVATE ShardRunCuda ShardRouteCUDA)
endif()
if(TARGET ShardRouteCUDAOverMPI)
  add_library(ShardRunCudaOverMpi OBJECT Backends/CudaOverMpi.cpp)
  target_include_directories(ShardRunCudaOverMpi PRIVATE .)
  target_link_libraries(ShardRunCudaOverMpi PUBLIC ShardRouteJIT ShardRouteCUDAHeaders ShardRouteMPI)
  target_link_libraries(shard-run PRIVATE ShardRunCudaOverMpi ShardRouteCUDAOverMPI)
endif()
use_precompiled_headers_here(RuntimeHeaders)
