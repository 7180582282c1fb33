import shlex
from pathlib import Path

import pytest
from harness import STRATEGIES, Runner, applicable

# Launches under MPI are slow, and the random programs bring it other counts.
RANK_COUNTS = {"threads": [1, 2, 3, 5], "cuda": [1, 3, 5], "mpi": [3]}
USUAL_SEEDS = {"threads": "0:120", "cuda": "120:180", "mpi": "180:210"}


def pytest_addoption(parser):
    parser.addoption("--tool", default="build/bin/shard-run")
    parser.addoption("--backend", default="threads")
    parser.addoption("--seeds", help="FIRST:END, for the tests of random programs")
    parser.addoption("--mpirun", default="", help="a launcher that takes the number of ranks last")
    parser.addoption("--large", action="store_true", help="more ranks for the tests of scale")
    parser.addoption("--ptxas", default="", help="the CUDA toolkit's assembler")


def pytest_configure(config):
    for marker in (
        "each_strategy(*names): forces each of these, or of all, that the backend has",
        "each_cheap_strategy: likewise, but only padded under MPI, whose launches are slow",
    ):
        config.addinivalue_line("markers", marker)


def pytest_generate_tests(metafunc):
    """Gives `ranks` and `strategy` their values. Of several strategies, one sees every count."""
    backend, names = metafunc.config.getoption("--backend"), []
    if marker := metafunc.definition.get_closest_marker("each_strategy"):
        names = applicable(backend, marker.args or STRATEGIES)
    elif metafunc.definition.get_closest_marker("each_cheap_strategy"):
        names = ["padded"] if backend == "mpi" else applicable(backend, STRATEGIES)

    if "seed" in metafunc.fixturenames:
        seeds = metafunc.config.getoption("--seeds") or USUAL_SEEDS[backend]
        metafunc.parametrize("seed", range(*map(int, seeds.split(":"))))

    if "ranks" not in metafunc.fixturenames:
        if names:
            metafunc.parametrize("strategy", names)
    elif names:
        cases = [(count, names[0]) for count in RANK_COUNTS[backend]]
        cases += [(3, name) for name in names[1:]]
        metafunc.parametrize(("ranks", "strategy"), cases)
    else:
        metafunc.parametrize("ranks", RANK_COUNTS[backend])


@pytest.fixture
def strategy():
    return "auto"


@pytest.fixture
def runner(request, tmp_path, strategy):
    option = request.config.getoption
    tool = Path(option("--tool")).resolve()
    return Runner(tool, option("--backend"), shlex.split(option("--mpirun")), tmp_path, strategy)
