"""One call on whole arrays, for trying a program out."""

import numpy as np

from shardroute._executable import Executable, compile
from shardroute._options import Options
from shardroute._program import Program
from shardroute._tensors import Array, Whole
from shardroute._world import World, run_on_threads


def run(
    program: Program, *arguments: Array, ranks: int, options: Options | None = None
) -> list[Array]:
    """Cuts whole arrays over `ranks` threads, runs the program, and returns its whole results."""

    def run_rank(world: World) -> list[Array]:
        shapes = [Whole(np.shape(argument)) for argument in arguments]
        executable = compile(world, program, shapes, options=options)
        invariants, inputs = distribute_all(executable, arguments)
        results = executable.prepare(*invariants).run(*inputs)
        return [executable.assemble(number, part) for number, part in enumerate(results)]

    return run_on_threads(ranks, run_rank)[0]


def distribute_all(
    executable: Executable, arguments: tuple[Array, ...]
) -> tuple[list[Array], list[Array]]:
    """This rank's parts of the invariant arguments, and of the others."""
    invariants: list[Array] = []
    inputs: list[Array] = []
    for number, (info, whole) in enumerate(zip(executable.arguments, arguments, strict=True)):
        (invariants if info.invariant else inputs).append(executable.distribute(number, whole))
    return invariants, inputs
