"""Shards of more than 2^31 elements and messages over 2 GiB, in each world. Needs --large."""

import subprocess
import sys

import large
import pytest
import shardroute
from test_torch import torchrun


@pytest.fixture(autouse=True)
def only_when_asked(request):
    if not request.config.getoption("--large"):
        pytest.skip("needs --large, and 7 GiB of memory")


def test_threads():
    shardroute.run_on_threads(2, large.check)


@pytest.mark.parametrize("memory", ["shared", "apart"])
def test_mpi(request, memory):
    launcher = request.config.getoption("--mpirun")
    if not launcher:
        pytest.skip("needs --mpirun")
    script = [sys.executable, "-B", "-m", "mpi4py", large.__file__, "mpi", memory]
    output = subprocess.check_output([*launcher.split(), "2", *script], text=True, timeout=900)
    assert output.count("passed") == 2


@pytest.mark.parametrize("memory", ["shared", "apart"])
def test_processes(memory):
    assert torchrun(2, large.__file__, "torch", memory).count("passed") == 2
