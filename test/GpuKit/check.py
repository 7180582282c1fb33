#!/usr/bin/env python3
"""Says whether ShardRoute is right on this machine's GPU, and how fast, within ten minutes.

It needs Python 3.12 or later with pip, numpy, pytest and PyTorch, and no network. The status is 0
if all passed, 77 if there is no GPU, and otherwise 1.
"""

import argparse
import ctypes
import os
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True

import steps  # noqa: E402
from tasks import Task, run_tasks  # noqa: E402

SKIPPED = 77


def count_gpus():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def parse_arguments():
    names = ", ".join(steps.STEPS)
    parser = argparse.ArgumentParser("check", description=__doc__)
    parser.add_argument(
        "steps", nargs="*", metavar="STEP", help=f"{names}, or 1 to 4; default: all"
    )
    parser.add_argument(
        "--logs", type=Path, default="gpu-check-logs", metavar="FOLDER", help="default: %(default)s"
    )
    parser.add_argument("--rehearse", action="store_true", help="run the steps on the CPU")
    parser.add_argument(
        "--patience", type=float, default=1, metavar="FACTOR", help="multiplies each time limit"
    )
    options = parser.parse_args()
    numbered = {str(number): name for number, name in enumerate(steps.STEPS, 1)}
    options.steps = [numbered.get(step, step) for step in options.steps or steps.STEPS]
    for step in options.steps:
        if step not in steps.STEPS:
            parser.error(f"there is no step '{step}'; choose from {names}")
    if not options.patience > 0:
        parser.error(f"--patience is {options.patience}, but must be positive")
    return options


def install(site):
    """Into a folder of its own, so that the machine's Python stays as it is."""
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-cache-dir"]
    return Task("pip install", [[*pip, "--target", site, *steps.KIT.glob("*.whl")]])


def check(options, gpus, scratch):
    machine = steps.Machine(gpus, scratch)
    os.environ.update(machine.variables())
    options.logs.mkdir(parents=True, exist_ok=True)
    summary = (options.logs / "summary.txt").open("w")
    deadline = time.monotonic()

    def say(line):
        print(line, flush=True)
        print(line, file=summary, flush=True)

    def run(name, tasks, seconds, at_once=1):
        nonlocal deadline
        say(f"== {name}")
        deadline += seconds * options.patience
        log = options.logs / f"{name}.log"
        return run_tasks(tasks, max(deadline - time.monotonic(), 1), at_once, scratch, log, say)

    say(f"On {gpus} GPU(s)." if gpus else "A REHEARSAL on the CPU. It says nothing of any GPU.")
    with summary:
        if not run("install", [install(machine.site)], 30):
            return 1
        failed = []
        for name in options.steps:
            step = steps.STEPS[name]
            at_once = min(step.at_once, os.cpu_count())
            if not run(name, step.tasks(machine), step.seconds, at_once):
                failed.append(name)
        outcome = f"FAILED in {', '.join(failed)}" if failed else "passed"
        say(f"The {'check' if gpus else 'rehearsal'} {outcome}. The logs are in {options.logs}.")
    return 1 if failed else 0


def main():
    options = parse_arguments()
    gpus = 0 if options.rehearse else count_gpus()
    if not gpus and not options.rehearse:
        print("SKIPPED: there is no GPU. --rehearse runs the steps on the CPU.")
        return SKIPPED
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        return check(options, gpus, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
