set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS C CXX GLOBAL)
if(NOT MPI_FOUND)
  message(FATAL_ERROR
    "MPI was not found. On Debian, install libopenmpi-dev; or pass -DSHARDROUTE_MPI=OFF.")
endif()
add_library(ShardRouteMPI STATIC Arena.cpp CApi.cpp MpiCommunicator.cpp)
target_include_directories(ShardRouteMPI PRIVATE ..)
target_link_libraries(ShardRouteMPI PUBLIC ShardRouteRuntime MPI::MPI_CXX)
