add_library(ShardRouteMPI STATIC CApi.cpp ../../Comm/MPI/MpiCommunicator.cpp MpiWorld.cpp)
target_include_directories(ShardRouteMPI PRIVATE ../..)
target_link_libraries(ShardRouteMPI PUBLIC ShardRouteRuntime $<BUILD_INTERFACE:MPI::MPI_CXX>)
use_precompiled_headers_here(RuntimeHeaders)
