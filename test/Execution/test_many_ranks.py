"""Hundreds of thread ranks, and programs for thousands."""

import json
import re
import subprocess

import numpy as np
import pytest
from harness import ROWS, Program, positions, whole_numbers
from jagged import Exchange
from test_jagged import expect
from windows import Window, WindowProgram

RANKS = 256


@pytest.fixture
def threads(runner):
    if runner.backend != "threads":
        pytest.skip("only threads are cheap enough")
    return runner


def test_a_gather_its_adjoint_a_redistribution_and_a_halo(threads):
    program, cut = WindowProgram((16, 16)), "shard(0), shard(0)"
    table = program.argument(whole_numbers(4 * RANKS, 16), cut)
    index = program.argument(positions(4 * RANKS, 8 * RANKS), cut)
    sums = program.add(table, index, program.gather(table, index))
    program.result(sums, "shard(1), zigzag(0)")
    signal = program.argument(whole_numbers(2, 16 * RANKS), "zigzag(1), shard(1)")
    program.result(program.convolve(signal, program.argument(whole_numbers(2, 3)), [Window(3, 2)]))
    threads.check(program, (16, 16))


def test_a_jagged_exchange(threads):
    features = [rank % 2 for rank in range(RANKS)]
    expect(threads, RANKS, Exchange.random(features, 1, 400, capacity=3))


@pytest.mark.each_strategy
def test_the_cost_model_predicts_traffic_and_workspace(runner, strategy, request):
    """For evenly spread positions, as it assumes."""
    if runner.backend == "mpi":
        pytest.skip("it moves what threads move")
    ranks = {"threads": RANKS, "cuda": 64}[runner.backend] if request.config.option.large else 8
    program = Program()
    table = program.argument(whole_numbers(1024 * ranks, 8), ROWS)
    index = program.argument(positions(1024 * ranks, 256 * ranks), ROWS)
    program.result(program.gather(table, index))
    explained = runner.check(program, ranks, "--explain", "--stats", "stats.json").stdout
    line = rf"{strategy}: .*: (\d+) collectives?, (\d+) bytes reach a rank, (?:at most )?(\d+)"
    collectives, traffic, workspace = map(int, re.search(line, explained).groups())

    measured = json.loads((runner.folder / "stats.json").read_text())["ranks"]
    sent = np.mean([rank["bytes_sent"] for rank in measured])
    held = max(rank["workspace_bytes"] for rank in measured)
    print(f"{strategy}: sent {sent:.0f} of {traffic}, and held {held} of {workspace} bytes")
    assert {rank["collectives"] for rank in measured} == {collectives}
    # A fixed index is taken to need half as many remote rows as this random one.
    assert sent == pytest.approx(traffic * (2 if strategy == "planned" else 1), rel=0.05)
    assert held <= 1.05 * workspace + 128 * ranks


def test_the_ops_do_not_grow_with_the_ranks(threads):
    def count_ops(side):
        program, extent = WindowProgram((side, 2)), 64 * side
        sizes = [63 + 2 * (rank % 2) for rank in range(side)]
        index = program.argument(positions(extent, extent + 1), "shard(0), shard(0)")
        for inner in ("shard(0)", "zigzag(0)"):
            table = program.argument(
                whole_numbers(extent, 2), f"shard(0, sizes = {sizes}), {inner}"
            )
            program.result(program.gather(table, index), "zigzag(0), shard(1)")
        signal = program.argument(whole_numbers(2, extent), "zigzag(1), shard(1)")
        taps = program.argument(whole_numbers(2, 3))
        program.result(program.convolve(signal, taps, [Window(3, 2)]))
        command = [threads.tool.with_name("shard-opt"), "--shard-spmd-pipeline=vjp"]
        return subprocess.check_output(command, input=str(program), text=True).count("\n")

    assert count_ops(2048) == count_ops(8)
