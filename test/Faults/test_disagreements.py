"""Each rank gets a command line of its own."""

import numpy as np
import pytest
from jobs import INPUTS, LOOKUP, ONCE, TABLE


def test_programs_that_differ_in_a_line(start_mpi, folder):
    (folder / "edited.mlir").write_text(LOOKUP.replace("[%index]", "[%index] ignore 3"))
    message = start_mpi(ONCE, ONCE, ["edited.mlir", *ONCE[1:]]).fail()
    assert (
        "rank 0 compiles @main of lookup.mlir, but rank 2 compiles @main of edited.mlir; "
        "they first differ in line 6, column 40\n"
        "rank 0:   %rows = shard.getitem %table[%index] : tensor"
    ) in message
    assert "\nrank 2:   %rows = shard.getitem %table[%index] ignore 3 : tensor" in message


@pytest.mark.parametrize(
    ("odd", "wanted"),
    [
        ([*ONCE, "--capacity-factor=2"], "no capacity factor, but rank 1 with capacity factor 2"),
        ([*ONCE, "--repeat=3"], "rank 0 runs with no --repeat, but rank 1 with --repeat 3"),
        ([*ONCE, "--ranks=5"], "rank 1: --ranks is 5, but MPI has started 2"),
        ([*ONCE, "--chekc"], "unknown flag --chekc"),
        (
            ["lookup.mlir", *INPUTS, "--output=out/{rank}.npy"],
            "rank 0 runs with one file for output 0, but rank 1 with a file per rank for output 0",
        ),
        (
            ["lookup.mlir", "--input=short.npy", *ONCE[2:]],
            "rank 0 gives the whole shape [12, 3], but rank 1 gives the whole shape [11, 3]",
        ),
        (["missing.mlir", *ONCE[1:]], "rank 1: missing.mlir: cannot open"),
    ],
    ids=["option", "steps", "ranks", "typo", "outputs", "shape", "no-program"],
)
def test_one_ranks_command_line(start_mpi, folder, odd, wanted):
    np.save(folder / "short.npy", TABLE[1:])
    assert wanted in start_mpi(ONCE, odd).fail()
