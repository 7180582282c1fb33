# The kit's programs. They call the libraries of the wheel, which have the names of those in the
# build's Python package. So they are small, and what they check is what users get.

add_custom_target(gpu-kit-programs ALL)

function(add_kit_program name library)
  add_executable(kit-${name})
  set_target_properties(kit-${name} PROPERTIES OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
  # First in the link, so that nothing of it is taken from an archive again.
  target_link_libraries(kit-${name} PRIVATE ${library} ${ARGN})
  # Bound at once, so that a start without a GPU shows a symbol that the wheel hides.
  target_link_options(kit-${name} PRIVATE -s -Wl,-z,now,--as-needed)
  add_dependencies(gpu-kit-programs kit-${name})
endfunction()

add_kit_program(conformance-threads ShardRouteShared
  ConformanceSuite AheadOfTime_mpi ThreadsBackend GTest::gtest_main)
set(on_cuda ShardRouteSharedCUDA ConformanceSuite CudaSuite AheadOfTime_cuda ShardRouteCUDA)
add_kit_program(conformance-cuda ${on_cuda} CudaThreadsBackend)
add_kit_program(conformance-cuda-processes ${on_cuda} CudaProcessesBackend)
add_kit_program(cuda-kernels-benchmark ShardRouteSharedCUDA CudaKernelsBenchmark ShardRouteCUDA)

add_test(NAME gpu-kit COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-check.sh pack)
set_tests_properties(gpu-kit PROPERTIES FIXTURES_REQUIRED wheels FIXTURES_SETUP gpu-kit COST 200)

set(check ${PROJECT_SOURCE_DIR}/.venv-kit/bin/python ${PROJECT_SOURCE_DIR}/build-gpu-kit/check)
add_test(NAME gpu-check COMMAND ${check} --logs=${CMAKE_CURRENT_BINARY_DIR}/logs)
# Its limits are for a machine that has many cores to itself.
add_test(NAME gpu-check-rehearsal
  COMMAND ${check} --logs=${CMAKE_CURRENT_BINARY_DIR}/rehearsal-logs --rehearse --patience=4)
set_tests_properties(gpu-check gpu-check-rehearsal PROPERTIES FIXTURES_REQUIRED gpu-kit COST 200)
set_tests_properties(gpu-check PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(gpu-kit gpu-check gpu-check-rehearsal PROPERTIES LABELS long)

add_test(NAME gpu-check-tasks COMMAND ${python} -m pytest -q -p no:cacheprovider
  ${CMAKE_CURRENT_SOURCE_DIR}/test_tasks.py)
