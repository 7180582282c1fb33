# A user's project in C, which runs a program that is compiled ahead of time.
cmake_minimum_required(VERSION 3.25)
project(InC LANGUAGES C)

find_package(ShardRoute 0.1 REQUIRED COMPONENTS Runtime ${COMPONENTS})

add_custom_command(OUTPUT gather.o gather.h DEPENDS ${CHECKOUT}/examples/gather.mlir
  COMMAND ShardRoute::shard-run ${CHECKOUT}/examples/gather.mlir
    --ranks 1 --shape 3x4 --shape 2 --emit-object gather.o)
add_executable(ahead-of-time ahead_of_time.c gather.o)
target_include_directories(ahead-of-time PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(ahead-of-time PRIVATE ShardRoute::Runtime)

if(TARGET ShardRoute::JIT)
  add_executable(just-in-time ${CHECKOUT}/test/JIT/c_api_test.c)
  target_link_libraries(just-in-time PRIVATE ShardRoute::JIT)
endif()
