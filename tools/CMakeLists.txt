add_executable(shard-opt shard-opt/shard-opt.cpp)
target_link_libraries(shard-opt PRIVATE ShardRouteTransforms)

add_subdirectory(shard-run)
