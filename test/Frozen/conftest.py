"""For the tests in this folder. Those in the releases' folders must not need it."""

import subprocess
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, help="a finished build of this checkout")


@pytest.fixture(scope="session")
def build(pytestconfig):
    return pytestconfig.invocation_params.dir / pytestconfig.getoption("build")


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.check_output(["cmake", "--install", build, "--prefix", folder])
    return folder
