# What the wheel holds beside the Python sources. pyproject.toml names the target and the component.

add_custom_target(wheel-contents)

function(install_in_wheel folder)
  file(RELATIVE_PATH up /${folder} /shardroute)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${up})
      install(TARGETS ${target} DESTINATION ${folder} COMPONENT Wheel)
      add_dependencies(wheel-contents ${target})
    endif()
  endforeach()
endfunction()

install_in_wheel(shardroute ShardRouteShared _core _mpi _cuda)
install_in_wheel(shardroute/bin shard-opt shard-lsp-server)

# A wheel may go to a machine that lacks MPI or CUDA. So each backend gets a shard-run that has it
# and those before it, and python/_shardroute_tools.py starts the fullest that can be loaded.
set(parts ShardRunObjects)
macro(add_shard_run backend)
  foreach(part ${ARGN})
    list(APPEND parts $<TARGET_NAME_IF_EXISTS:${part}>)
  endforeach()
  add_executable(shard-run-${backend})
  # First in the link, so that nothing of it is taken from an archive again.
  target_link_libraries(shard-run-${backend} PRIVATE ShardRouteShared ${parts})
  install_in_wheel(shardroute/bin shard-run-${backend})
endmacro()

add_shard_run(threads)
if(TARGET ShardRunMpi)
  add_shard_run(mpi ShardRunMpi)
endif()
if(TARGET ShardRunCuda)
  add_shard_run(cuda ShardRunCuda ShardRouteCUDA ShardRouteCUDAOverMPI)
endif()
