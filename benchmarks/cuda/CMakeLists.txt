add_executable(cuda-kernels-benchmark KernelsBenchmark.cpp)
target_link_libraries(cuda-kernels-benchmark PRIVATE ShardRouteCUDA)
