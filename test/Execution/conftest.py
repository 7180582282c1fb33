import shlex
from pathlib import Path

import pytest
from harness import Runner


def pytest_addoption(parser):
    parser.addoption("--tool", default="build/bin/shard-run")
    parser.addoption("--backend", default="threads")
    parser.addoption("--mpirun", default="", help="a launcher that takes the number of ranks last")


@pytest.fixture
def runner(request, tmp_path):
    option = request.config.getoption
    tool = Path(option("--tool")).resolve()
    return Runner(tool, option("--backend"), shlex.split(option("--mpirun")), tmp_path)


@pytest.fixture(params=[1, 2, 3, 5])
def ranks(request):
    return request.param
