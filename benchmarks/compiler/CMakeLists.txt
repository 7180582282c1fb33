add_executable(compile-one-rank OneRank.cpp)
target_link_libraries(compile-one-rank PRIVATE ShardRouteJIT)
