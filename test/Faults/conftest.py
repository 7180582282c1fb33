import os
import shlex
import subprocess
from pathlib import Path

import pytest
from hosts import Hosts
from jobs import Job, write_files

collect_ignore = ["ranks"]


def pytest_addoption(parser):
    parser.addoption("--tool", default="build/bin/shard-run")
    parser.addoption("--mpirun", default="", help="a launcher that takes the number of ranks last")


@pytest.fixture
def tool(request):
    return Path(request.config.getoption("--tool")).resolve()


@pytest.fixture
def mpirun(request):
    words = shlex.split(request.config.getoption("--mpirun"))
    if not words:
        pytest.skip("this build has no MPI")
    return words


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path)
    return tmp_path.resolve()


@pytest.fixture
def start(folder):
    """Makes a `Job`, which ends with the test."""
    jobs = []

    def start(*command, **settings):
        # Without a second between mpirun's SIGTERM and SIGKILL, tests are quicker, and harder.
        usual = {"OMPI_MCA_odls_base_sigkill_timeout": "0", "TMPDIR": str(folder)}
        jobs.append(Job(command, folder, env=os.environ | usual | settings))
        return jobs[-1]

    yield start
    for job in jobs:
        job.close()


@pytest.fixture
def start_mpi(start, mpirun, tool):
    """Takes a command line for each rank."""

    def start_mpi(*lines, **settings):
        ranks = [[":", "-n", 1, tool, "--backend=mpi", *line] for line in lines]
        return start(*mpirun, *[word for words in ranks for word in words][2:], **settings)

    return start_mpi


def skip_unless_allowed(namespaces, script):
    command = f"unshare --map-root-user {namespaces} sh -ec {shlex.quote(script)}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    if done.returncode != 0:
        pytest.skip(f"cannot make namespaces here: {done.stderr.strip()}")


@pytest.fixture
def own_mounts():
    """The words that run a command which may mount."""
    skip_unless_allowed("--mount", "mount -t tmpfs none /mnt")
    return ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def hosts(folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    skip_unless_allowed("--net --uts --pid --mount-proc --fork", "ip link add type veth")
    hosts = Hosts(folder)
    yield hosts
    hosts.close()
