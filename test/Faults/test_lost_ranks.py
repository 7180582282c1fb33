"""A rank that dies or stalls ends the job."""

import os
import re
import signal

from jobs import ENDLESS, HANG_SECONDS, ONCE

IMPATIENT = [*ENDLESS, "--timeout=2"]
BLAMES_RANK_1 = r"shard-run: rank [02]: [\w ]+: timed out after 2000 ms of waiting for rank 1\n"


def test_a_stalled_rank_is_named(start_mpi):
    job = start_mpi(*[IMPATIENT] * 3)
    job.wait_until_running(3)
    os.kill(job.rank(1), signal.SIGSTOP)
    message = job.fail()
    assert re.search(BLAMES_RANK_1, message), message
    # mpirun wakes it before the end. It may then find that its peers have left, but not late.
    assert not re.search(r"shard-run: rank 1:.*timed out", message), message


def test_mpirun_names_a_killed_rank(start_mpi):
    job = start_mpi(*[ENDLESS] * 3)
    job.wait_until_running(3)
    assert any(path.exists() for path in job.shared)
    os.kill(job.rank(1), signal.SIGKILL)
    assert re.search(r"rank 1 .* exited on signal 9", job.fail())


def test_peers_name_a_killed_rank_if_the_launcher_lets_them_live(start_mpi):
    job = start_mpi(IMPATIENT, IMPATIENT, OMPI_MCA_orte_enable_recovery="1")
    job.wait_until_running(2)
    os.kill(job.rank(1), signal.SIGKILL)
    job.process.wait(HANG_SECONDS)
    job.require_no_rank_or_output()
    assert re.search(BLAMES_RANK_1, job.output()), job.output()


def test_a_rank_that_never_joins(start_mpi, folder):
    os.mkfifo(folder / "silent.mlir")
    job = start_mpi([*ONCE, "--timeout=1"], ["silent.mlir", *ONCE[1:]])
    job.rank(1)
    assert "MPI_Init: timed out after 5000 ms of waiting for all ranks" in job.fail()
