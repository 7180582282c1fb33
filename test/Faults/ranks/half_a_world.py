"""Rank 1 first gives bad options for a world, and then stays away from one."""

import signal

import pytest
import shardroute
from mpi4py import MPI

rank = MPI.COMM_WORLD.rank
with pytest.raises(ValueError, match="rank 1: the time-out must be from 1"):
    shardroute.mpi_world(MPI.COMM_WORLD, timeout=0 if rank == 1 else 60)
if rank == 1:
    signal.pause()
shardroute.mpi_world(MPI.COMM_WORLD, timeout=1)
