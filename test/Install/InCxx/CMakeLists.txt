# A user's project in C++, which takes whatever the installation has.
cmake_minimum_required(VERSION 3.25)
project(InCxx LANGUAGES CXX)

find_package(ShardRoute 0.1 REQUIRED)

add_executable(train ${CHECKOUT}/examples/graph_network/train.cpp)
target_link_libraries(train PRIVATE ShardRoute::JIT)

if(ShardRoute_MPI_FOUND)
  add_executable(neighbours ${CHECKOUT}/examples/mpi_api/neighbours.cpp)
  target_link_libraries(neighbours PRIVATE ShardRoute::JIT ShardRoute::MPI)
endif()
if(ShardRoute_CUDAOverMPI_FOUND)
  add_executable(no-gpus NoGpus.cpp)
  target_link_libraries(no-gpus PRIVATE ShardRoute::CUDAOverMPI)
endif()
