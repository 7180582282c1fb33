add_executable(shard-run
  Check.cpp
  File.cpp
  Job.cpp
  LocalTensor.cpp
  NpyHeader.cpp
  NpyReader.cpp
  Options.cpp
  Reports.cpp
  TensorFiles.cpp
  shard-run.cpp)
target_link_libraries(shard-run PRIVATE ShardRouteJIT)
target_compile_definitions(shard-run PRIVATE SHARDROUTE_VERSION="${PROJECT_VERSION}")

if(SHARDROUTE_MPI)
  target_sources(shard-run PRIVATE LaunchMpi.cpp)
  target_link_libraries(shard-run PRIVATE ShardRouteMPI)
else()
  target_sources(shard-run PRIVATE LaunchWithoutMpi.cpp)
endif()
