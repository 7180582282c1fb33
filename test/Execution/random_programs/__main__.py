"""Runs many random programs, and prints a small reproducer for each that fails."""

import argparse
import math
import re
import shlex
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import Runner

from random_programs import Choices, case_of, split_gradients
from random_programs.shrink import shrink


def failure_of(case, runner, split):
    try:
        if split and split_gradients.applies_to(case):
            split_gradients.check_split(case)
        else:
            case.check(runner)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def kind_of(failure):
    """Without places, names and numbers, so that shrinking does not stray to another fault."""
    return re.sub(r"\S*\d\S*", "", failure.splitlines()[0]).split()[:12]


def try_seed(options, runner, seed):
    """The report of a failure, or None."""
    with tempfile.TemporaryDirectory() as folder:
        runner, choices = replace(runner, folder=Path(folder)), Choices(seed)
        failure = failure_of(case_of(choices), runner, options.split)
        if not failure or options.no_shrink:
            return failure and f"seed {seed}: {failure[:300]}"
        outcomes = {}

        def fails(script):
            case = case_of(again := Choices(script=script))
            if (key := (str(case), repr(case.inputs))) not in outcomes:
                outcomes[key] = failure_of(case, runner, options.split)
            same = outcomes[key] and kind_of(outcomes[key]) == kind_of(failure)
            return again.made if same else None

        case = case_of(Choices(script=shrink(choices.made, fails)))
    runner = replace(runner, folder=Path(tempfile.mkdtemp(prefix=f"seed-{seed}-")))
    words = runner.write(case.program(), case.stored_inputs()) + case.flags()
    failure = failure_of(case, runner, options.split)
    return f"seed {seed}, in {runner.folder}: {shlex.join(words)}\n{case.program()}{failure}\n"


def is_wanted(case, options):
    fits = math.prod(case.mesh) <= (options.most_ranks or math.inf)
    return fits and (case.has_specials or not options.specials)


def main():
    parser = argparse.ArgumentParser("random_programs", description=__doc__)
    parser.add_argument("seeds", nargs="+", help="each a number, or FIRST:END")
    parser.add_argument("--tool", type=Path, default="build/bin/shard-run")
    parser.add_argument("--backend", default="threads")
    parser.add_argument("--mpirun", default="", help="a launcher that takes the ranks last")
    parser.add_argument("--split", action="store_true", help="gradients by the Python package")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--most-ranks", type=int, help="leaves out the programs that need more")
    parser.add_argument(
        "--specials", action="store_true", help="only programs with NaN or infinity"
    )
    parser.add_argument("--verbose", action="store_true", help="names each seed that passes")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    ends = [list(map(int, word.split(":"))) for word in options.seeds]
    seeds = [seed for pair in ends for seed in (range(*pair) if pair[1:] else pair)]
    if options.most_ranks or options.specials:
        seeds = [seed for seed in seeds if is_wanted(case_of(Choices(seed)), options)]
    launcher = shlex.split(options.mpirun)
    runner = Runner(options.tool.resolve(), options.backend, launcher, None, "auto")
    failed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        reports = pool.map(partial(try_seed, options, runner), seeds)
        for seed, report in zip(seeds, reports, strict=True):
            if report or options.verbose:
                print(report or f"seed {seed} passed", flush=True)
            failed += bool(report)
    print(f"{len(seeds) - failed} passed, {failed} failed")
    return 1 if failed or not seeds else 0


if __name__ == "__main__":
    sys.exit(main())
