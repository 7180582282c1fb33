# run.py compiles the peers itself, for each row width. This target only tells clang-tidy how.
add_library(BenchmarkPeers OBJECT EXCLUDE_FROM_ALL CopyLimit.cpp CountedMpi.cpp)
target_compile_definitions(BenchmarkPeers PRIVATE ROW_WIDTH=128)
target_link_libraries(BenchmarkPeers PRIVATE MPI::MPI_CXX)
