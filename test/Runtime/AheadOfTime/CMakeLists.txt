# Adds programs that were compiled ahead of time to the conformance suites, which link no MLIR.

set(SHARDROUTE_PREPARED_OBJECTS "" CACHE PATH
  "For a build without the compiler: a copy of this folder from a build with it")
if(SHARDROUTE_COMPILER)
  set(objects ${CMAKE_CURRENT_BINARY_DIR})
elseif(SHARDROUTE_PREPARED_OBJECTS)
  set(objects ${SHARDROUTE_PREPARED_OBJECTS})
else()
  return()
endif()

# Links the tests and the objects for `backend` into those of the further targets that exist.
function(add_ahead_of_time_tests backend)
  set(suite AheadOfTime_${backend})
  set(folder ${objects}/${backend})
  add_library(${suite} OBJECT AheadOfTimeTest.cpp)
  target_include_directories(${suite} SYSTEM PRIVATE ${folder})
  target_link_libraries(${suite} PRIVATE LookupProgram)
  macro(add_object name)
    if(SHARDROUTE_COMPILER)
      file(MAKE_DIRECTORY ${folder})
      add_custom_command(OUTPUT ${folder}/${name}.o ${folder}/${name}.h DEPENDS shard-run step.mlir
        COMMAND shard-run ${CMAKE_CURRENT_SOURCE_DIR}/step.mlir ${ARGN}
          --shape 23x3 --shape 18 --emit-object ${folder}/${name}.o)
    endif()
    target_sources(${suite} PRIVATE ${folder}/${name}.h)
    target_link_libraries(${suite} INTERFACE ${folder}/${name}.o)
  endmacro()
  add_object(step1 --backend ${backend} --ranks 1)
  add_object(step2 --backend ${backend} --ranks 2 --strategy bucketed)
  add_object(step5 --backend ${backend} --ranks 5)
  add_object(direct2 --backend mpi --ranks 2 --strategy direct)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      target_link_libraries(${target} PRIVATE ${suite})
    endif()
  endforeach()
endfunction()

add_ahead_of_time_tests(mpi conformance-threads conformance-mpi)
if(SHARDROUTE_CUDA)
  add_ahead_of_time_tests(cuda conformance-cuda conformance-cuda-processes conformance-cuda-model)
endif()
