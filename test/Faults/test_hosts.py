"""MPI over TCP, and gloo, between two hosts."""

import json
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
    def start_apart(*words, on_b=1, **settings):
        launcher = hosts.mpirun(mpirun[0], folder, on_b)
        return start(*launcher, tool, "--backend=mpi", *words, **settings)

    return start_apart


def test_a_lookup(start_apart, folder):
    start_apart(*ONCE).succeed()
    assert os.listdir(folder / "out") == ["rows.npy"]
    np.testing.assert_array_equal(np.load(folder / "out/rows.npy"), TABLE[INDEX])


def test_two_levels_find_the_hosts_themselves(start_apart, folder):
    start_apart(*ONCE, "--strategy=direct", "--stats=stats.json", on_b=2).succeed()
    np.testing.assert_array_equal(np.load(folder / "out/rows.npy"), TABLE[INDEX])
    # Each rank asks the other host for all of its 6 rows, and answers such a request.
    for rank in json.loads((folder / "stats.json").read_text())["ranks"]:
        assert rank["network_bytes_sent"] == 6 * (4 + TABLE[0].nbytes)


def test_ranks_of_two_hosts_are_no_node(start_apart):
    message = start_apart(*ONCE, "--ranks-per-node=3").fail()
    assert "3 ranks per node put ranks 1 and 2 together" in message


def test_direct_is_refused_for_a_rank_without_mates(start_apart):
    message = start_apart(*ONCE, "--strategy=direct").fail()
    assert "shares its node with neither neighbour" in message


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
            WORLD_SIZE="4",
            MASTER_ADDR=ADDRESSES["a"],
            MASTER_PORT="29500",
            GLOO_SOCKET_IFNAME=CABLE,
            OMP_NUM_THREADS="1",
        )
        for rank, name in enumerate("aabb")
    ]
    for job in jobs:
        job.wait_for(lambda job=job: "looked up" in job.output(), "the first lookup")
    os.kill(jobs[2].rank(2, "RANK"), signal.SIGKILL)
    for job in (jobs[0], jobs[1], jobs[3]):
        assert re.search(r"AbortedError: .*rank \d", job.fail()), job.output()
    assert "rank 2" in jobs[3].output()
