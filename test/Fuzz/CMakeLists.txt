include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=fuzzer,address,undefined)
check_cxx_source_compiles("extern \"C\" int LLVMFuzzerTestOneInput() { return 0; }" HAVE_LIBFUZZER)
if(NOT HAVE_LIBFUZZER OR SHARDROUTE_SANITIZERS)
  message(STATUS "No fuzzers: they need libclang-rt-22-dev, and no SHARDROUTE_SANITIZERS")
  return()
endif()

# A fuzzer compiles the sources that it aims at once more, instrumented. The linker then leaves
# their twins in the libraries. Its test only replays the corpus.
function(add_fuzzer name harness)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE sources)
  add_executable(fuzz-${name} ${harness} ${sources})
  set(sanitizers ${CMAKE_REQUIRED_FLAGS} -fno-sanitize=vptr -fno-sanitize-recover=all)
  target_compile_options(fuzz-${name} PRIVATE ${sanitizers} -O1 -gline-tables-only)
  target_link_options(fuzz-${name} PRIVATE ${sanitizers})
  target_link_libraries(fuzz-${name} PRIVATE ShardRouteDialect)
  add_test(NAME fuzz-${name} COMMAND fuzz-${name} -runs=0 ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
endfunction()

add_fuzzer(npy NpyFuzzer.cpp lib/Runtime/Part.cpp lib/Runtime/Shape.cpp
  tools/Common/File.cpp tools/shard-run/NpyHeader.cpp tools/shard-run/NpyReader.cpp)
target_include_directories(fuzz-npy PRIVATE
  ${PROJECT_SOURCE_DIR}/tools/Common ${PROJECT_SOURCE_DIR}/tools/shard-run)

add_fuzzer(placement PlacementFuzzer.cpp
  lib/Dialect/Attributes.cpp lib/Dialect/Checks.cpp lib/Dialect/FunctionAttributes.cpp
  lib/Dialect/Queries.cpp lib/Dialect/TensorOps.cpp
  lib/Runtime/Layout.cpp lib/Runtime/Part.cpp lib/Runtime/Shape.cpp lib/Runtime/Sharding.cpp)
