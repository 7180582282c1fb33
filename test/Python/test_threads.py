"""Which threads may call a world, and what becomes of them when the interpreter ends."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardroute

COPY = "func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> { return %a : tensor<2xf32> }"


def test_two_threads_in_one_rank_fail_its_world():
    crossed = threading.Event()

    def run_rank(world):
        if world.rank == 1:
            crossed.wait()
            return world.wait()
        with ThreadPoolExecutor() as threads:
            first = threads.submit(world.wait)
            time.sleep(0.3)
            with pytest.raises(shardroute.AbortedError, match="two threads"):
                world.wait()
            crossed.set()
            return first.result()

    with pytest.raises(shardroute.AbortedError, match="two threads"):
        shardroute.run_on_threads(2, run_rank, timeout=30)


@pytest.mark.parametrize(
    "call",
    ["plan.run(np.ones(2, 'f4'))", "shardroute.Program(text)", "prepare(world, next(numbers))"],
)
def test_a_daemon_thread_in_a_call_does_not_disturb_the_exit(call):
    script = f"""
import itertools, threading, time
import numpy as np, shardroute

text, numbers = {COPY!r}, itertools.count(3)
def prepare(world, size):
    program = shardroute.Program(text.replace("2x", f"{{size}}x"))
    return shardroute.compile(world, program, [(size,)]).prepare()
((world, plan),) = shardroute.run_on_threads(1, lambda world: (world, prepare(world, 2)))

def serve():
    while True:
        {call}
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.3)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
