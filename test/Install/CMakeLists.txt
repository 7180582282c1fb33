set(components "")
foreach(component MPI CUDA CUDAOverMPI)
  if(TARGET ShardRoute::${component})
    list(APPEND components ${component})
  endif()
endforeach()
list(JOIN components "," components)
list(JOIN SHARDROUTE_MPIRUN " " launcher)

function(add_install_test name)
  add_test(NAME install-${name} COMMAND ${python} -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py --build=${PROJECT_BINARY_DIR}
    --backends=${components} "--mpirun=${launcher}")
endfunction()

add_install_test(cmake)
# reuse.py reads what Ninja and CMake have recorded of this build.
if(SHARDROUTE_PYTHON_PACKAGE AND CMAKE_EXPORT_COMPILE_COMMANDS AND CMAKE_GENERATOR STREQUAL Ninja)
  add_install_test(pip)
  set_tests_properties(install-pip PROPERTIES COST 90)
endif()
