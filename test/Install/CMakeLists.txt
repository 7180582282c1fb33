set(components "")
foreach(component MPI CUDA CUDAOverMPI)
  if(TARGET ShardRoute::${component})
    list(APPEND components ${component})
  endif()
endforeach()
list(JOIN components "," components)
list(JOIN SHARDROUTE_MPIRUN " " launcher)

function(add_install_test name interpreter)
  add_test(NAME install-${name} COMMAND ${interpreter} -B -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py --build=${PROJECT_BINARY_DIR}
    --backends=${components} "--mpirun=${launcher}")
endfunction()

add_install_test(cmake ${SHARDROUTE_PYTHON})
