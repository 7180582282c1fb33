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
    parser.addoption("--large", action="store_true", help="more ranks at scale, and every test")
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
    """To save time, MPI usually runs every third test of each file, and CUDA the others."""
    option = config.getoption
    if option("--backend") == "threads" or option("--large") or option("--seeds"):
        return
    kept, left_out = [], []
    for path, tests in groupby(items, lambda test: test.path):
        for number, test in enumerate(tests):
            is_turn = (number % 3 == 0) == (option("--backend") == "mpi")
            # MPI's kernels are those of threads, so CUDA has nobody to share them with.
            (kept if is_turn or path.stem == "test_kernels" else left_out).append(test)
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)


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
