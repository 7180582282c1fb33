"""Makes a world from mpi4py. It is for mpirun."""

import shardroute
from mpi4py import MPI

world = shardroute.mpi_world(communicator=MPI.COMM_WORLD, timeout=60.0, share_memory=False)
assert (world.rank, world.size) == (MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
world.wait()
