"""--capacity-factor, and what --stats says of buckets."""

import re

import numpy as np
import pytest
from harness import INVARIANT, ROWS, Program, whole_numbers

RANKS, OWNED, ASKED = 3, 40, 30


def lookup(distinct, *marks, asked=(ASKED,) * RANKS):
    """Rank p asks the next rank for `distinct[p]` rows, over and over."""
    program = Program()
    parts = [
        (rank + 1) % RANKS * OWNED + np.arange(asked[rank]) % distinct[rank]
        for rank in range(RANKS)
    ]
    table = program.argument(whole_numbers(RANKS * OWNED, 1024), ROWS)
    index = program.argument(np.concatenate(parts), f"shard(0, sizes = {list(asked)})", *marks)
    rows = program.gather(table, index)
    program.result(rows)
    program.result(program.add(table, index, rows))
    return program


def overflow(runner, program, factor):
    flags = ["--capacity-factor", factor]
    return runner.refuse(program, program.inputs, RANKS, *flags, outputs=("out.npy", "sums.npy"))


def named_factor(message):
    return re.search(r"this op needs a capacity factor of (\S+)", message)[1]


@pytest.mark.each_strategy("bucketed")
def test_an_overflow_names_the_fullest_bucket_and_a_factor_that_works(runner):
    program = lookup([12, 17, 11])
    message = overflow(runner, program, 1)
    assert "p.mlir:3:7: a bucket needed a capacity of 17 rows, but had 10" in message
    assert named_factor(message) == "1.7"

    stats = runner.stats(program, RANKS, "--capacity-factor", "1.7", "--repeat", "2")
    assert stats["capacity_factor_needed"] == 1.7
    assert [rank["fullest_bucket"] for rank in stats["ranks"]] == [12, 17, 11]
    assert [rank["bucket_capacity"] for rank in stats["ranks"]] == [17] * RANKS


@pytest.mark.each_strategy("bucketed")
def test_the_named_factor_also_serves_a_rank_that_asks_for_less(runner):
    program = lookup([20, 7, 1], INVARIANT, asked=(30, 7, 0))
    factor = named_factor(overflow(runner, program, 0.5))
    runner.check(program, RANKS, "--capacity-factor", factor)


@pytest.mark.each_strategy("bucketed")
def test_each_route_names_its_own_factor_and_stats_the_largest(runner):
    program = Program()
    table = program.argument(whole_numbers(RANKS * OWNED), ROWS)
    for distinct in (12, 20):
        index = program.argument(np.arange(RANKS * ASKED) % distinct, ROWS)
        program.result(program.gather(table, index))
    assert named_factor(overflow(runner, program, 1)) == "1.2"
    assert named_factor(overflow(runner, program, 1.2)) == "2"
    assert runner.stats(program, RANKS)["capacity_factor_needed"] == 2


@pytest.mark.each_strategy("bucketed")
def test_a_trial_run_tells_the_factor_and_repeats_take_no_room(runner):
    program = lookup([4, 1, 2])
    trial = runner.stats(program, RANKS, "--capture-graphs")
    assert trial["capacity_factor_needed"] == 0.4
    assert [rank["bucket_capacity"] for rank in trial["ranks"]] == [ASKED] * RANKS

    tight = runner.stats(program, RANKS, "--capacity-factor", "0.4", "--capture-graphs")
    for before, after in zip(trial["ranks"], tight["ranks"], strict=True):
        assert after["workspace_bytes"] < before["workspace_bytes"]
        # Only NCCL moves the empty part of a bucket.
        assert (after["bytes_sent"] < before["bytes_sent"]) == (runner.backend == "cuda")


@pytest.mark.each_strategy("bucketed")
def test_the_warm_up_of_a_graph_fills_no_bucket(runner):
    program = Program()
    table = program.argument(whole_numbers(6), ROWS)
    program.result(program.gather(table, program.argument(np.arange(6), ROWS)))
    assert runner.stats(program, RANKS, "--capture-graphs")["capacity_factor_needed"] == 0


@pytest.mark.each_strategy("planned", "all_gather")
def test_other_strategies_cannot_overflow(runner):
    runner.check(lookup([30, 30, 30]), RANKS, "--capacity-factor", "0.01")
