import shlex
from itertools import groupby
from pathlib import Path

import pytest
from harness import STRATEGIES, Runner

# Launches under MPI are slow, and the random programs bring it other counts.
RANK_COUNTS = {"threads": [1, 2, 3, 5], "cuda": [1, 3, 5], "mpi": [3]}
USUAL_SEEDS = {"threads": "0:120", "cuda": "120:180", "mpi": "180:210"}


def pytest_addoption(parser):
    parser.addoption("--tool", default="build/bin/shard-run")
    parser.addoption("--backend", default="threads")
    parser.addoption("--seeds", help="FIRST:END, for the tests of random programs")
    parser.addoption("--mpirun", default="", help="a launcher that takes the number of ranks last")
    parser.addoption("--large", action="store_true", help="more ranks at scale, and all under MPI")
    parser.addoption("--ptxas", default="", help="the CUDA toolkit's assembler")


def pytest_configure(config):
    for marker in (
        "each_strategy(*names): forces each of these, or of all, that the backend has",
        "each_cheap_strategy: likewise, but only padded under MPI, whose launches are slow",
    ):
        config.addinivalue_line("markers", marker)


def strategies_for(test, backend):
    if marker := test.get_closest_marker("each_strategy"):
        return marker.args or STRATEGIES
    if test.get_closest_marker("each_cheap_strategy"):
        return ["padded"] if backend == "mpi" else STRATEGIES
    return []


def pytest_generate_tests(metafunc):
    """Gives `ranks` and `strategy` their values. Of several strategies, one sees every count."""
    backend = metafunc.config.getoption("--backend")
    names = strategies_for(metafunc.definition, backend)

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


def pytest_collection_modifyitems(config, items):
    """Launches under MPI are slow, so it usually runs every third test of each file."""
    if (
        config.getoption("--backend") != "mpi"
        or config.getoption("--large")
        or config.getoption("--seeds")
    ):
        return
    files = [list(tests) for _, tests in groupby(items, lambda test: test.path)]
    items[:] = [test for tests in files for test in tests[::3]]
    config.hook.pytest_deselected(
        items=[test for tests in files for test in tests if test not in items]
    )


@pytest.fixture
def strategy():
    return "auto"


def runs_unsharded(request):
    """That run depends on no backend or strategy, and takes much of a test's time to compile."""
    given = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if "seed" in given:
        return True
    first_strategy = strategies_for(request.node, "threads")[:1]
    return (
        request.config.getoption("--backend") == "threads"
        and given.get("ranks", 3) == 3
        and (not first_strategy or given["strategy"] in first_strategy)
    )


@pytest.fixture
def runner(request, tmp_path, strategy):
    option = request.config.getoption
    tool, launcher = Path(option("--tool")).resolve(), shlex.split(option("--mpirun"))
    return Runner(tool, option("--backend"), launcher, tmp_path, strategy, runs_unsharded(request))
