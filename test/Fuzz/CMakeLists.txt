include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=fuzzer,address,undefined)
check_cxx_source_compiles("extern \"C\" int LLVMFuzzerTestOneInput() { return 0; }" HAVE_LIBFUZZER)
if(NOT HAVE_LIBFUZZER OR SHARDROUTE_SANITIZERS)
  message(STATUS "No fuzzers: they need libclang-rt-22-dev, and no SHARDROUTE_SANITIZERS")
  return()
endif()

# fuzz-NAME compiles the library sources that it aims at once more, instrumented, and the linker then
# leaves their twins in the libraries. That is slow, so it is only built on demand. The test replays
# the corpus through replay-NAME, which has the libraries as they are.
function(add_fuzzer name)
  cmake_parse_arguments(arg "" "" "SOURCES;AIMS_AT" ${ARGN})
  list(TRANSFORM arg_AIMS_AT PREPEND ${PROJECT_SOURCE_DIR}/lib/)
  add_executable(replay-${name} ${arg_SOURCES})
  target_link_options(replay-${name} PRIVATE -fsanitize=fuzzer)
  file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME fuzz-${name} COMMAND replay-${name} ${corpus})

  add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${arg_SOURCES} ${arg_AIMS_AT})
  set(sanitizers ${CMAKE_REQUIRED_FLAGS} -fno-sanitize=vptr -fno-sanitize-recover=all)
  target_compile_options(fuzz-${name} PRIVATE ${sanitizers} -O1 -gline-tables-only)
  target_link_options(fuzz-${name} PRIVATE ${sanitizers})
  foreach(target replay-${name} fuzz-${name})
    target_include_directories(${target} PRIVATE ${tools}/Common ${tools}/shard-run)
    target_link_libraries(${target} PRIVATE ShardRouteDialect)
  endforeach()
endfunction()

set(tools ${PROJECT_SOURCE_DIR}/tools)
add_fuzzer(npy
  SOURCES NpyFuzzer.cpp
    ${tools}/Common/File.cpp ${tools}/shard-run/NpyHeader.cpp ${tools}/shard-run/NpyReader.cpp
  AIMS_AT Core/Part.cpp Core/Shape.cpp)

add_fuzzer(placement SOURCES PlacementFuzzer.cpp AIMS_AT
  Dialect/Attributes.cpp Dialect/Checks.cpp Dialect/FunctionAttributes.cpp Dialect/Queries.cpp
  Dialect/TensorOps.cpp Core/Layout.cpp Core/Part.cpp Core/Shape.cpp Core/Sharding.cpp)
use_precompiled_headers(CompilerHeaders replay-placement)
