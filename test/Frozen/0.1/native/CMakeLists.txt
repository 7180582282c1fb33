# A user's project, which sees only an installation. MPIRUN may hold a launcher, up to the number of
# ranks.
cmake_minimum_required(VERSION 3.25)
project(Clients LANGUAGES C CXX)
enable_testing()

find_package(ShardRoute 0.1 REQUIRED COMPONENTS Runtime JIT
  OPTIONAL_COMPONENTS MPI CUDA CUDAOverMPI)

set(stored ${PROJECT_SOURCE_DIR}/../programs/gather.o)
add_custom_command(OUTPUT gather.o gather.h DEPENDS ${stored}
  COMMAND ShardRoute::shard-run ${stored} --emit-object gather.o)

add_library(parts INTERFACE)
target_include_directories(parts SYSTEM INTERFACE ${PROJECT_BINARY_DIR})
target_link_libraries(parts INTERFACE ShardRoute::JIT ShardRoute::Runtime)
set(launcher "")
if(ShardRoute_MPI_FOUND)
  target_compile_definitions(parts INTERFACE WITH_MPI)
  target_link_libraries(parts INTERFACE ShardRoute::MPI)
  separate_arguments(launcher UNIX_COMMAND "$ENV{MPIRUN} 1")
endif()
if(ShardRoute_CUDA_FOUND)
  target_compile_definitions(parts INTERFACE WITH_CUDA)
  target_link_libraries(parts INTERFACE ShardRoute::CUDA)
endif()
if(ShardRoute_CUDAOverMPI_FOUND)
  target_compile_definitions(parts INTERFACE WITH_CUDA_OVER_MPI)
  target_link_libraries(parts INTERFACE ShardRoute::CUDAOverMPI)
endif()

foreach(language c cpp)
  add_executable(client-${language} client.${language} gather.o gather.h)
  target_link_libraries(client-${language} PRIVATE parts)
  add_test(NAME ${language} COMMAND ${launcher} $<TARGET_FILE:client-${language}>)
  set_tests_properties(${language} PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
endforeach()
add_test(NAME shard-opt COMMAND ShardRoute::shard-opt --version)
add_test(NAME shard-lsp-server COMMAND ShardRoute::shard-lsp-server --version)
