// Succeeds if a world of GPUs is refused, as it must be where none is visible.
#include <shardroute/C/CUDAOverMPI.h>
#include <shardroute/CUDAOverMPI.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  const shardroute::StatusCode code = shardroute::makeCudaMpiWorld(MPI_COMM_WORLD).status().code();
  MPI_Finalize();
  return code == shardroute::StatusCode::Unavailable ? 0 : 1;
}
