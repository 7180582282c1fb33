"""An interrupt or a full disk leaves earlier outputs as they were, and nothing else."""

import os
import signal

import numpy as np
import pytest
from jobs import INDEX, INPUTS, ONCE, SLOW_TO_WRITE, TABLE


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_threads_are_interrupted_while_they_write(start, tool, name):
    job = start(tool, "--ranks=3", *SLOW_TO_WRITE, "--stats=out/stats.json")
    job.wait_for(lambda: max(job.open_outputs(job.process.pid), default=0) > 10_000, "rows")
    job.process.send_signal(signal.Signals[name])
    job.fail()
    assert job.process.returncode == -signal.Signals[name]


@pytest.mark.parametrize(("victim", "name"), [("mpirun", "SIGINT"), (0, "SIGKILL"), (1, "SIGTERM")])
def test_processes_are_interrupted_while_they_write(start_mpi, victim, name):
    job = start_mpi(SLOW_TO_WRITE, SLOW_TO_WRITE)
    job.wait_until_running(2)
    job.wait_until_writing(job.rank(1))
    os.kill(job.process.pid if victim == "mpirun" else job.rank(victim), signal.Signals[name])
    job.fail()


def test_where_a_file_needs_a_name(start, own_mounts, tool, folder):
    """As on NFS. Without /proc, a file that has no name could never get one."""
    command = [*own_mounts, "sh", "-ec", 'mount -t tmpfs none /proc; exec "$@"', "sh", tool]
    job = start(*command, "--ranks=2", *SLOW_TO_WRITE)
    job.wait_until_writing(job.process.pid)
    assert len(os.listdir(folder / "out")) == 2
    job.process.terminate()
    job.fail()

    start(*command, "--ranks=2", *ONCE, "--stats=out/stats.json").succeed()
    assert sorted(os.listdir(folder / "out")) == ["rows.npy", "stats.json"]
    np.testing.assert_array_equal(np.load(folder / "out/rows.npy"), TABLE[INDEX])


def test_a_full_disk(start, own_mounts, mpirun, tool):
    # The mount ends with the job, so the job itself has to look at it.
    script = """
        mount -t tmpfs -o size=256k none out
        echo earlier > out/rows.npy
        "$@" || echo "failed, and left: $(ls -A out) with $(cat out/rows.npy)"
    """
    command = [*mpirun, 2, tool, "--backend=mpi", *ONCE, "--stats=out/stats.json"]
    message = start(*own_mounts, "sh", "-ec", script, "sh", *command).succeed()
    assert "out/rows.npy: cannot write: No space left on device" in message
    assert "failed, and left: rows.npy with earlier\n" in message


def test_a_limit_on_file_sizes(start, tool):
    outputs = ["--output=out/{rank}.npy", "--comms-trace=out/traces"]
    job = start("prlimit", "--fsize=100000", tool, "--ranks=2", "lookup.mlir", *INPUTS, *outputs)
    assert "out/0.npy: cannot write: File too large" in job.fail()


def test_shard_opt_keeps_a_program_that_it_cannot_replace(start, tool, folder):
    program = (folder / "lookup.mlir").read_text()
    lower = [tool.with_name("shard-opt"), "lookup.mlir", "--mlir-print-op-generic"]
    job = start("prlimit", "--fsize=500", *lower, "-o", "lookup.mlir")
    assert "lookup.mlir: cannot write: File too large" in job.fail()
    assert (folder / "lookup.mlir").read_text() == program
