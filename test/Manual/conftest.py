from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--tools", type=Path, default="build/bin", help="the folder of shard-run")
    parser.addoption("--mpirun", default="", help="the launcher, up to the number of ranks")


@pytest.fixture(scope="session")
def tools(pytestconfig):
    return pytestconfig.getoption("tools").resolve()
