"""One call on whole arrays, for trying a program out."""

import numpy as np

from shardroute._executable import Executable, compile
from shardroute._options import Options
from shardroute._picture import Picture, record
from shardroute._plan import Plan
from shardroute._program import Program
from shardroute._tensors import Array, Whole
from shardroute._world import World, run_on_threads


def run(
    program: Program, *arguments: Array, ranks: int, options: Options | None = None
) -> list[Array]:
    """Cuts whole arrays over `ranks` threads, runs the program, and returns its whole results."""

    def run_rank(world: World) -> list[Array]:
        executable, plan, inputs = _set_up(world, program, arguments, options)
        results = plan.run(*inputs)
        return [executable.assemble(number, part) for number, part in enumerate(results)]

    return run_on_threads(ranks, run_rank)[0]


def draw(
    program: Program, *arguments: Array, ranks: int, options: Options | None = None
) -> Picture:
    """Runs the program as `run` does, and draws where its values lie and what travels."""

    def draw_rank(world: World) -> Picture:
        executable, plan, inputs = _set_up(world, program, arguments, options)
        with record(world._native, executable._native) as picture:
            plan.run(*inputs)
        return picture

    return run_on_threads(ranks, draw_rank)[0]


def _set_up(
    world: World, program: Program, arguments: tuple[Array, ...], options: Options | None
) -> tuple[Executable, Plan, list[Array]]:
    """The last is this rank's parts of the arguments that are not invariant."""
    shapes = [Whole(np.shape(argument)) for argument in arguments]
    executable = compile(world, program, shapes, options=options)
    invariants: list[Array] = []
    inputs: list[Array] = []
    for number, (info, whole) in enumerate(zip(executable.arguments, arguments, strict=True)):
        (invariants if info.invariant else inputs).append(executable.distribute(number, whole))
    return executable, executable.prepare(*invariants), inputs
