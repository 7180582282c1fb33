# Adds programs that were compiled ahead of time to the conformance suites, which link no MLIR.

if(NOT SHARDROUTE_COMPILER)
  return()
endif()

# Links the tests and the objects for `backend` into those of the further targets that exist.
function(add_ahead_of_time_tests backend)
  set(suite AheadOfTime_${backend})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${backend})
  add_library(${suite} OBJECT AheadOfTimeTest.cpp)
  target_include_directories(${suite} SYSTEM PRIVATE ${folder})
  target_link_libraries(${suite} PRIVATE LookupProgram)
  macro(add_object name program)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${folder}/${name}.o ${folder}/${name}.h DEPENDS shard-run ${program}
      COMMAND shard-run ${CMAKE_CURRENT_SOURCE_DIR}/${program} ${ARGN}
        --emit-object ${folder}/${name}.o)
    target_sources(${suite} PRIVATE ${folder}/${name}.h)
    target_link_libraries(${suite} INTERFACE ${folder}/${name}.o)
  endmacro()
  set(step step.mlir --shape 23x3 --shape 18)
  add_object(step1 ${step} --backend ${backend} --ranks 1)
  add_object(step2 ${step} --backend ${backend} --ranks 2 --strategy bucketed)
  add_object(step5 ${step} --backend ${backend} --ranks 5)
  add_object(direct2 ${step} --backend mpi --ranks 2 --strategy direct)
  add_object(compute1 compute.mlir --backend ${backend} --ranks 1)
  add_object(compute2 compute.mlir --backend ${backend} --ranks 2)
  add_object(grid grid.mlir --shape 23x3 --shape 18 --backend ${backend})
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      target_link_libraries(${target} PRIVATE ${suite})
    endif()
  endforeach()
endfunction()

add_ahead_of_time_tests(mpi conformance-threads conformance-mpi)
if(SHARDROUTE_CUDA)
  add_ahead_of_time_tests(cuda conformance-cuda conformance-cuda-model)
endif()

use_precompiled_headers_here(TestHeaders)
