"""The library under mpirun, through its Python package."""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def start_script(start, mpirun):
    pytest.importorskip("shardroute")
    python = [sys.executable, "-B", "-m", "mpi4py"]
    path = f"{HERE}:{os.environ.get('PYTHONPATH', '')}"
    return lambda ranks, name: start(
        *mpirun, ranks, *python, HERE / "ranks" / name, PYTHONPATH=path
    )


def test_one_world_serves_two_programs_after_every_mistake(start_script):
    assert start_script(3, "one_world.py").succeed() == "3 ranks passed\n"


def test_a_rank_that_fails_while_the_world_is_made(start_script):
    message = start_script(2, "half_a_world.py").fail()
    assert "making the world: timed out after 5000 ms of waiting for all ranks to join" in message
