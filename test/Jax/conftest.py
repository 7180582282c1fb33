"""Tests of `shardroute.jax`. Each converts a function, runs it, and compares with JAX."""

import os
import shlex
import sys
from pathlib import Path

import pytest

os.environ.update(JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_force_host_platform_device_count=4")
sys.path.append(str(Path(__file__).parents[1] / "Execution"))


def pytest_addoption(parser):
    parser.addoption("--tool", default="build/bin/shard-run")
    parser.addoption("--backend", default="threads")
    parser.addoption("--mpirun", default="", help="a launcher that takes the number of ranks last")
    parser.addoption("--seeds", default="0:20", help="FIRST:END, for the random functions")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, end = map(int, metafunc.config.getoption("--seeds").split(":"))
        metafunc.parametrize("seed", range(first, end))


@pytest.fixture
def runner(request, tmp_path):
    from harness import Runner

    option = request.config.getoption
    tool, launcher = Path(option("--tool")).resolve(), shlex.split(option("--mpirun"))
    return Runner(tool, option("--backend"), launcher, tmp_path, "auto")
