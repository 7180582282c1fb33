# What the wheel holds beside the Python sources. pyproject.toml names the target and the component.

add_custom_target(wheel-contents)

# The targets find each other and NVIDIA's packages beside them, and nothing of the build machine.
function(install_in_wheel folder)
  file(RELATIVE_PATH up /${folder} /)
  set(run_path shardroute)
  if(TARGET ShardRouteCUDA)
    list(APPEND run_path nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib nvidia/nccl/lib)
  endif()
  list(TRANSFORM run_path PREPEND $ORIGIN/${up})
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      set_target_properties(${target} PROPERTIES
        INSTALL_RPATH "${run_path}" INSTALL_RPATH_USE_LINK_PATH OFF)
      target_link_options(${target} PRIVATE -s -Wl,--as-needed,--gc-sections)
      install(TARGETS ${target} DESTINATION ${folder} COMPONENT Wheel)
      add_dependencies(wheel-contents ${target})
    endif()
  endforeach()
endfunction()

install_in_wheel(shardroute ShardRouteShared ShardRouteSharedCUDA _core _mpi _cuda)

# One library has MLIR, and hides it from the copies in Triton and JAX. So it has the tools too.
# MLIR's CMake targets are of no use here, since even the static ones link the shared LLVM.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
find_library(WHEEL_ZSTD NAMES libzstd.a libzstd.so.1 REQUIRED)
find_library(WHEEL_ZLIB libz.so.1 REQUIRED)
set(exports ${PROJECT_SOURCE_DIR}/python/wheel/exports.map)
target_link_libraries(ShardRouteShared PRIVATE
  ShardOptObjects ShardLspServerObjects ShardRunObjects ShardRouteArc4Random ShardToolsCommon
  ShardRouteTransforms ShardRouteDialect
  -Wl,--start-group ${archives} -Wl,--end-group ${WHEEL_ZSTD} ${WHEEL_ZLIB})
target_link_options(ShardRouteShared PRIVATE -Wl,-z,defs,--version-script=${exports})
set_property(TARGET ShardRouteShared APPEND PROPERTY LINK_DEPENDS ${exports})
find_program(WHEEL_LINKER ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR})
if(WHEEL_LINKER)
  target_link_options(ShardRouteShared PRIVATE --ld-path=${WHEEL_LINKER})
endif()

# A tool that is only its `main`, the OBJECTS of some backends, and the ARCHIVES that those call.
function(add_launcher name main)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OBJECTS;ARCHIVES;LIBRARIES")
  add_executable(wheel-${name})
  set_target_properties(wheel-${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/launchers)
  foreach(objects IN LISTS main arg_OBJECTS)
    target_sources(wheel-${name} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  foreach(archive IN LISTS arg_ARCHIVES)
    target_link_libraries(wheel-${name} PRIVATE $<TARGET_FILE:${archive}>)
    add_dependencies(wheel-${name} ${archive})
  endforeach()
  target_link_libraries(wheel-${name} PRIVATE ShardRouteShared ${arg_LIBRARIES})
  install_in_wheel(shardroute/bin wheel-${name})
endfunction()

add_launcher(shard-opt ShardOptMain)
add_launcher(shard-lsp-server ShardLspServerMain)
# python/_shardroute_tools.py starts the one that a command needs, which loads no other's libraries.
add_launcher(shard-run-threads ShardRunMain)
if(TARGET ShardRunMpi)
  add_launcher(shard-run-mpi ShardRunMain
    OBJECTS ShardRunMpi ARCHIVES ShardRouteMPI LIBRARIES MPI::MPI_C)
endif()
if(TARGET ShardRunCuda)
  add_launcher(shard-run-cuda ShardRunMain OBJECTS ShardRunCuda LIBRARIES ShardRouteSharedCUDA)
endif()
if(TARGET ShardRunCudaOverMpi)
  add_launcher(shard-run-cuda-mpi ShardRunMain OBJECTS ShardRunMpi ShardRunCudaOverMpi
    ARCHIVES ShardRouteCUDAOverMPI ShardRouteMPI
    LIBRARIES ShardRouteSharedCUDA CUDA::cudart MPI::MPI_C)
endif()

include(WheelNotices)
