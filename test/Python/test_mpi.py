"""The package on mpi4py's communicators."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_runs_on_a_communicator_and_on_its_halves(request):
    launcher = request.config.getoption("--mpirun")
    if not launcher:
        pytest.skip("this build has no MPI")
    done = subprocess.run(
        [*launcher.split(), "3", sys.executable, "-B", "-m", "mpi4py", "-m", "mpi_ranks.lookup"],
        env=os.environ | {"PYTHONPATH": f"{HERE}:{os.environ.get('PYTHONPATH', '')}"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stdout) == (0, "3 ranks passed\n"), done.stderr
