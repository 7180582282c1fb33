find_package(GTest REQUIRED)
add_precompiled_headers(TestHeaders LIBRARIES GTest::gmock ShardRouteHeaders HEADERS
  ${standard_headers} <gmock/gmock.h> <shardroute/Core/Errors.h> <shardroute/Runtime/World/Rank.h>)

if(SHARDROUTE_MPI)
  # Shared memory and loopback only, and fit for more ranks than cores.
  set(SHARDROUTE_MPIRUN ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe
    --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n)
endif()

add_subdirectory(Core)
add_subdirectory(Runtime)
if(SHARDROUTE_CUDA)
  add_subdirectory(CudaModel)
endif()
add_subdirectory(Runtime/AheadOfTime)
if(NOT SHARDROUTE_COMPILER)
  return()
endif()
add_subdirectory(JIT)
add_subdirectory(Fuzz)

set(python ${SHARDROUTE_PYTHON} -B)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit -sv ${CMAKE_CURRENT_BINARY_DIR})

function(add_execution_tests name tool)
  add_test(NAME execution-${name} COMMAND ${python} -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/Execution --tool=$<TARGET_FILE:${tool}> ${ARGN})
  # The longest tests start first.
  set_tests_properties(execution-${name} PROPERTIES COST 300)
endfunction()

add_execution_tests(threads shard-run)
set_tests_properties(execution-threads PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
if(SHARDROUTE_MPI)
  list(JOIN SHARDROUTE_MPIRUN " " launcher)
  # Its kernels are those of threads.
  add_execution_tests(mpi shard-run --backend=mpi "--mpirun=${launcher}"
    --ignore=${CMAKE_CURRENT_SOURCE_DIR}/Execution/test_kernels.py)
  add_test(NAME example-neighbours COMMAND ${SHARDROUTE_MPIRUN} 3 $<TARGET_FILE:example-neighbours>)
endif()
if(TARGET shard-run-cuda-model)
  add_execution_tests(cuda-model shard-run-cuda-model --backend=cuda
    --ptxas=${CUDAToolkit_BIN_DIR}/ptxas)
endif()

foreach(example mesh_gather/corners mesh_geometry/geometry embedding_lookup/lookup parallel_mlp/mlp
    sparse_features/stage mixture_of_experts/experts)
  cmake_path(GET example FILENAME name)
  add_test(NAME example-${name}
    COMMAND ${python} ${PROJECT_SOURCE_DIR}/examples/${example}.py $<TARGET_FILE:shard-run>)
endforeach()

if(SHARDROUTE_PYTHON_PACKAGE)
  find_package(Python REQUIRED)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/Python "--mpirun=${launcher}")
  set_tests_properties(python PROPERTIES COST 100 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  add_subdirectory(Jax)
endif()

# Without the Python package, the tests that need it skip.
if(SHARDROUTE_PYTHON_PACKAGE)
  set(python_for_faults ${Python_EXECUTABLE} -B)
else()
  set(python_for_faults ${python})
endif()
add_test(NAME faults COMMAND ${python_for_faults} -m pytest -q -rs -p no:cacheprovider
  ${CMAKE_CURRENT_SOURCE_DIR}/Faults --tool=$<TARGET_FILE:shard-run> "--mpirun=${launcher}")
# Alone, since its time-outs are short.
set_tests_properties(faults PROPERTIES RUN_SERIAL ON ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)

add_test(NAME manual COMMAND ${python_for_faults} -m pytest -q -rs -p no:cacheprovider
  ${CMAKE_CURRENT_SOURCE_DIR}/Manual --tools=$<TARGET_FILE_DIR:shard-run> "--mpirun=${launcher}")
set_tests_properties(manual PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)

add_test(NAME example-train
  COMMAND example-train ${PROJECT_SOURCE_DIR}/examples/graph_network/network.mlir)

add_subdirectory(Frozen)
# The scripts that make the wheels take their objects from the default preset's build.
if(SHARDROUTE_PYTHON_PACKAGE AND CMAKE_EXPORT_COMPILE_COMMANDS AND CMAKE_GENERATOR STREQUAL Ninja
    AND PROJECT_BINARY_DIR STREQUAL "${PROJECT_SOURCE_DIR}/build")
  set(makes_wheels ON)
endif()
if(makes_wheels)
  add_test(NAME python-oldest-torch COMMAND ${PROJECT_SOURCE_DIR}/.venv-oldest/bin/python -B -m pytest
    -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/Python/test_torch.py -k "tools or readme or oldest")
  set_tests_properties(python-oldest-torch PROPERTIES
    COST 100 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
if(makes_wheels AND TARGET ShardRouteSharedCUDA)
  add_subdirectory(GpuKit)
endif()
add_subdirectory(Install)

add_test(NAME runtime-calls
  COMMAND ${python} ${PROJECT_SOURCE_DIR}/scripts/runtime_calls.py ${LLVM_TBLGEN} --runtime --check)
add_test(NAME reference-docs
  COMMAND ${python} ${PROJECT_SOURCE_DIR}/scripts/reference_docs.py ${PROJECT_BINARY_DIR} --check)
add_test(NAME projection
  COMMAND ${python} ${PROJECT_SOURCE_DIR}/scripts/projection.py ${PROJECT_BINARY_DIR} --check)
