"""What ten times the layers, tables, residuals or groups cost in time and in memory.

Each size runs in a new process. Time is its CPU time, and memory the rise of its peak, both after a
warm-up. It needs the package and PyTorch: PYTHONPATH=build/python .venv/bin/python.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import shardroute

MOST_GROWTH = 15
ROWS, IDS = "tensor<64x4xf32>", "tensor<64xi64>"
CUT = "shard.sharding = #shard.sharding<@m, [shard(0)]>"


def compile_on_two_ranks(
    arguments: list[str], body: str, results: list[str], gradients: bool
) -> None:
    types = ", ".join([ROWS] * len(results))
    program = shardroute.Program(f"""shard.mesh @m [x = ?]
        func.func @main({", ".join(arguments)}) -> ({types}) {{
          {body}
          return {", ".join(results)} : {types}
        }}""")
    shapes = [(32, 4) if ROWS in argument else (32,) for argument in arguments]
    shardroute.run_on_threads(
        2, lambda w: shardroute.compile(w, program, shapes, gradients=gradients)
    )


def layers(count: int) -> None:
    """Message passing, with gradients."""
    body = "".join(
        f"""%g{n} = shard.getitem %v{n}[%i] : {ROWS}, {IDS} -> {ROWS}
            %h{n} = math.tanh %g{n} : {ROWS}
            %v{n + 1} = shard.index_add %v{n}[%i], %h{n} dim 0 : {ROWS}, {IDS}, {ROWS}
        """
        for n in range(count)
    )
    compile_on_two_ranks(
        [f"%v0: {ROWS} {{{CUT}}}", f"%i: {IDS} {{{CUT}}}"], body, [f"%v{count}"], True
    )


def tables(count: int, gradients: bool = False, marks: str = "") -> None:
    arguments, body = [], ""
    for n in range(count):
        arguments += [f"%t{n}: {ROWS} {{{CUT}}}", f"%i{n}: {IDS} {{{CUT}{marks}}}"]
        body += f"%g{n} = shard.getitem %t{n}[%i{n}] : {ROWS}, {IDS} -> {ROWS}\n"
    compile_on_two_ranks(arguments, body, [f"%g{n}" for n in range(count)], gradients)


def lookups(count: int, in_new_groups: bool) -> None:
    """Each awaits its backward, or else has a group that is then destroyed."""
    import shardroute.torch as sr
    import torch
    import torch.distributed as dist

    if not dist.is_initialized():
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    table, ids = torch.ones(1000, 16, requires_grad=not in_new_groups), torch.arange(1000)
    kept = []
    for _ in range(count):
        if in_new_groups:
            group = dist.new_group()
            assert isinstance(group, dist.ProcessGroup)
            sr.getitem(table, ids, group=group)
            dist.destroy_process_group(group)
        else:
            kept.append(sr.getitem(table, ids[:3]))


CASES: dict[str, tuple[Callable[[int], None], int]] = {
    "layers, with gradients": (layers, 100),
    "tables": (tables, 400),
    "tables, with gradients": (partial(tables, gradients=True), 200),
    "tables, with fixed indices": (partial(tables, marks=", shard.invariant"), 200),
    "residuals": (partial(lookups, in_new_groups=False), 3000),
    "groups": (partial(lookups, in_new_groups=True), 50),
}


def measure(name: str, count: int) -> tuple[float, float]:
    """Seconds, and MiB, of which less than one counts as one."""

    def spent() -> tuple[float, float]:
        return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    work = CASES[name][0]
    work(2)
    before = spent()
    work(count)
    after = spent()
    return after[0] - before[0], max(after[1] - before[1], 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the least of these")
    rounds = parser.parse_args().rounds
    print("| | n | Seconds for n | for 10 n | Ratio | MiB for n | for 10 n | Ratio |")
    print("|---|" + "--:|" * 7)
    worst = 0.0
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, (_, count) in CASES.items():
            small, large = (
                map(min, zip(*fresh.map(measure, [name] * rounds, [size] * rounds), strict=True))
                for size in (count, 10 * count)
            )
            cells = []
            for digits, few, many in zip((2, 0), small, large, strict=True):
                cells += [f"{few:.{digits}f}", f"{many:.{digits}f}", f"{many / few:.1f}"]
                worst = max(worst, many / few)
            print(f"| {name.capitalize()} | {count:,} | {' | '.join(cells)} |", flush=True)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    raise SystemExit(main())
