"""MPI over TCP, and gloo, between two hosts."""

import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hosts import ADDRESSES, CABLE
from jobs import ENDLESS, INDEX, ONCE, SLOW_TO_WRITE, TABLE

RANKS = Path(__file__).parent / "ranks"


@pytest.fixture
def start_apart(start, hosts, mpirun, tool, folder):
    def start_apart(*words, **settings):
        return start(*hosts.mpirun(mpirun[0], folder), tool, "--backend=mpi", *words, **settings)

    return start_apart


def test_a_lookup(start_apart, folder):
    start_apart(*ONCE).succeed()
    assert os.listdir(folder / "out") == ["rows.npy"]
    np.testing.assert_array_equal(np.load(folder / "out/rows.npy"), TABLE[INDEX])


def test_direct_is_refused(start_apart):
    message = start_apart(*ONCE, "--strategy=direct").fail()
    assert "cannot map each other's memory, as threads and ranks on one node can" in message


def test_a_link_goes_down(start_apart, hosts):
    job = start_apart(*ENDLESS, "--timeout=2")
    job.wait_until_running(3)
    hosts.run("b", f"ip link set {CABLE} down")
    wanted = r"shard-run: rank [01]: [\w ]+: timed out after 2000 ms of waiting for rank 2\n"
    job.wait_for(lambda: re.search(wanted, job.output()), "the time-out")
    # The ranks end on both hosts, but mpirun goes on waiting for its daemon on b.
    job.require_no_rank_or_output()


def test_peers_remove_the_file_of_a_killed_rank_0(start_apart, folder):
    job = start_apart(*SLOW_TO_WRITE, OMPI_MCA_odls_base_sigkill_timeout="1")
    job.wait_until_running(3)
    job.wait_until_writing(job.rank(2))
    assert len(os.listdir(folder / "out")) == 2
    os.kill(job.rank(0), signal.SIGKILL)
    job.fail()


def test_pytorch_looks_up_and_then_loses_a_rank(start, hosts, folder):
    pytest.importorskip("shardroute")
    jobs = [
        start(
            *hosts.on(name, folder),
            *[sys.executable, "-B", RANKS / "torch_lookups.py"],
            RANK=str(rank),
            WORLD_SIZE="2",
            MASTER_ADDR=ADDRESSES["a"],
            MASTER_PORT="29500",
            GLOO_SOCKET_IFNAME=CABLE,
            OMP_NUM_THREADS="1",
        )
        for rank, name in enumerate(ADDRESSES)
    ]
    for job in jobs:
        job.wait_for(lambda job=job: "looked up" in job.output(), "the first lookup")
    os.kill(jobs[1].rank(1, "RANK"), signal.SIGKILL)
    assert re.search(r"AbortedError: .*rank 1", jobs[0].fail()), jobs[0].output()
