"""Runs on each rank under mpirun."""

import os
import signal
import threading

import numpy as np
import pytest
import shardroute
from mpi4py import MPI
from programs import lookup

table = np.arange(30, dtype=np.float32).reshape(10, 3)
index = np.array([9, 0, 4, 4, 7])

halves = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2)
for communicator in (MPI.COMM_WORLD, halves):
    world = shardroute.mpi_world(communicator, timeout=60)
    assert (world.rank, world.size) == (communicator.rank, communicator.size)
    shapes = [shardroute.Whole(table.shape), shardroute.Whole(index.shape)]
    executable = shardroute.compile(world, lookup(), shapes)
    mine = executable.distribute(0, table), executable.distribute(1, index)
    plan = executable.prepare()
    with pytest.raises(IndexError, match="position 10 is out of range for extent 10"):
        plan.run(mine[0], mine[1] + 1)
    np.testing.assert_array_equal(plan.run(*mine)[0], table[mine[1]])

with pytest.raises(TypeError, match="needs an mpi4py intracommunicator"):
    shardroute.mpi_world(MPI.COMM_NULL)

# Last, since the world that it aborts stays open.
world = shardroute.mpi_world(MPI.COMM_WORLD, timeout=60, share_memory=False)
if world.rank == 0:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        world.wait()

if (ranks := MPI.COMM_WORLD.reduce(1)) is not None:
    print(f"{ranks} ranks passed")
