find_package(GTest REQUIRED)

if(SHARDROUTE_MPI)
  # Shared memory and loopback only, and fit for more ranks than cores.
  set(SHARDROUTE_MPIRUN ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe
    --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n)
endif()

add_subdirectory(Runtime)
if(SHARDROUTE_CUDA)
  add_subdirectory(CudaModel)
endif()
