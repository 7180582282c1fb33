"""Tests of the Python package. Those that need several processes launch a folder of their own."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "Manual"))

collect_ignore = ["cuda_model_ranks", "mpi_ranks", "torch_ranks"]


def pytest_addoption(parser):
    parser.addoption("--mpirun", help="the launcher, up to the number of ranks")
    parser.addoption("--large", action="store_true", help="also the tests that need gigabytes")
