# torch_client.py runs in a launch of test/Python/test_torch.py.
set(interpreter ${SHARDROUTE_PYTHON})
set(patterns "test_*.py")
if(SHARDROUTE_PYTHON_PACKAGE)
  find_package(Python REQUIRED)
  set(interpreter ${Python_EXECUTABLE})
  string(APPEND patterns " python_client.py")
endif()
list(JOIN SHARDROUTE_MPIRUN " " launcher)

# importlib lets the folders of several releases have files of one name.
add_test(NAME frozen COMMAND ${interpreter} -B -m pytest -q -rs -p no:cacheprovider
  --import-mode=importlib -o "python_files=${patterns}" ${CMAKE_CURRENT_SOURCE_DIR}
  --build=${PROJECT_BINARY_DIR})
set(variables "MPIRUN=${launcher}" PYTHONPATH=${PROJECT_BINARY_DIR}/python CC=${CMAKE_C_COMPILER}
  CXX=${CMAKE_CXX_COMPILER} "LDFLAGS=${CMAKE_EXE_LINKER_FLAGS}")
set_tests_properties(frozen PROPERTIES ENVIRONMENT "${variables}"
  ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
