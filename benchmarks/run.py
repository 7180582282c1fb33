"""ShardRoute's benchmark. Prints Markdown tables; docs/performance.md gives the method.

Needs numpy, Open MPI and clang. PyTorch, TorchRec, PhysicsNeMo and JAX are timed if this Python has
them, and --plot needs matplotlib. Temporary files, up to 4 GB, go to TMPDIR.
"""

import argparse
import importlib.util
import sys
from pathlib import Path

import machine
import report
from parts import (
    beside_peers,
    dense,
    from_jax,
    from_pytorch,
    lines,
    one_rank,
    pipeline,
    ranks,
    scaling,
    sparse,
    strategies,
    training,
    whole_programs,
)
from processes import BenchmarkError
from settings import Settings
from workloads import ON_TWO_RANKS, QUICK_SHRINK

PARTS = {
    "peers": beside_peers.run,
    "pytorch": from_pytorch.run,
    "programs": whole_programs.run,
    "index-ops": whole_programs.run_index_ops,
    "training": training.run,
    "jax": from_jax.run,
    "dense": dense.run,
    "strategies": strategies.run,
    "ranks": ranks.run,
    "scaling": scaling.run,
    "sparse": sparse.run,
    "lines": lines.run,
    "pipeline": pipeline.run,
    "one-rank": one_rank.run,
}


def parse_arguments() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    built = Path(__file__).resolve().parents[1] / "build/bin/shard-run"
    add("--tool", type=Path, default=built, help="default: build/bin/shard-run")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add(
        "--workloads",
        nargs="+",
        choices=ON_TWO_RANKS,
        default=list(ON_TWO_RANKS),
        help="for the parts peers, pytorch and strategies; default: all",
    )
    add("--rounds", type=int, help="a time is the best of these; default: 3, or 1 with --quick")
    add("--quick", action="store_true", help="tiny sizes, which only show that everything runs")
    add("--plot", type=Path, metavar="FILE", help="draw the part ranks as an SVG")
    given = parser.parse_args()

    rounds = (1 if given.quick else 3) if given.rounds is None else given.rounds
    if rounds < 1:
        parser.error(f"--rounds is {rounds}, but must be at least 1")
    if not given.tool.is_file():
        parser.error(f"{given.tool} is not a file; run scripts/build.sh, or give --tool")
    if given.plot:
        if "ranks" not in given.parts:
            parser.error("--plot draws the part ranks, which --parts leaves out")
        if not given.plot.parent.is_dir():
            parser.error(f"--plot is in {given.plot.parent}, which is not a folder")
        if not importlib.util.find_spec("matplotlib"):
            parser.error(f"--plot needs matplotlib, which {sys.executable} lacks")
    shrink = QUICK_SHRINK if given.quick else 1
    return given.parts, Settings(given.tool.resolve(), given.workloads, rounds, shrink, given.plot)


def main() -> None:
    parts, settings = parse_arguments()
    try:
        machine.describe(settings.tool)
        for part in parts:
            PARTS[part](settings)
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    report.progress("done")


if __name__ == "__main__":
    main()
