"""Three MPI ranks make mistakes of every kind in one world, which goes on serving two programs."""

import re

import numpy as np
import pytest
import shardroute
from jobs import LOOKUP, TABLE
from mpi4py import MPI
from shardroute import Options, Program

odd = MPI.COMM_WORLD.rank == 2
world = shardroute.mpi_world(MPI.COMM_WORLD, timeout=60)
table, index = np.split(TABLE, 3)[world.rank], np.array([11, 0, 5, 3]) - [0, 0, world.rank, 0]


def compiled(text=LOOKUP, name="lookup.mlir", entry="", rows=4, **options):
    program = Program(text, name=name, entry=entry)
    return shardroute.compile(world, program, [(rows, 3), (4,)], options=Options(**options))


IGNORING = LOOKUP.replace("[%index]", "[%index] ignore 3")
plain = compiled(strategy="bucketed", capacity_factor=2)
ignoring = compiled(IGNORING, "ignoring.mlir")
plans = plain.prepare(), ignoring.prepare()


def fails(message, call, kind=ValueError):
    with pytest.raises(kind, match=re.escape(message)):
        call()
    np.testing.assert_array_equal(plans[0].run(table, index)[0], TABLE[index])
    np.testing.assert_array_equal(
        plans[1].run(table, index)[0], TABLE[index] * (index != 3)[:, None]
    )


def only_on_rank_2(wrong, right):
    return wrong if odd else right


bad, crowded = only_on_rank_2(index + 1, index), only_on_rank_2(np.arange(4), index)
fails("position 12 is out of range", lambda: plans[1].run(table, bad), IndexError)
fails("a capacity of 4 rows", lambda: plans[0].run(table, crowded), shardroute.CapacityError)

for text, message in [
    (LOOKUP.replace("\n", "\r\n"), "line 1, column 22\nrank 0: shard.mesh @m [x = ?]\nrank 2: "),
    (LOOKUP.replace("\n", "\r\n"), "[x = ?]\\x0D"),
    (LOOKUP[:-1], "that of rank 2 ends in line 8"),
    (LOOKUP.replace("{\n", "{" + " " * 999 + "\n"), "line 5, column 52"),
]:
    fails(message, lambda text=text: compiled(only_on_rank_2(text, LOOKUP)))

TWINS = LOOKUP + LOOKUP[LOOKUP.index("func") :].replace("@main", "@twin")
fails(
    "rank 0 compiles @main of lookup.mlir, but rank 2 compiles @twin of lookup.mlir",
    lambda: compiled(TWINS, entry=only_on_rank_2("twin", "main")),
)

# One text may have a name on each host.
compiled(name=f"copy{world.rank}.mlir").prepare()

for other, message in [
    (ignoring, "but rank 2 has ignoring.mlir"),
    (compiled(strategy="padded"), "rank 0 has strategy bucketed, but rank 2 has strategy padded"),
    (
        compiled(rows=5, strategy="bucketed", capacity_factor=2),
        "ranks 0 and 2 prepare different executables: rank 0 has argument 0 of shape [12, 3]",
    ),
]:
    fails(message, only_on_rank_2(other, plain).prepare)

if (ranks := MPI.COMM_WORLD.reduce(1)) is not None:
    print(f"{ranks} ranks passed")
