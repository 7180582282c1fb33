"""--workspace-limit, judged by the `workspace_bytes` of real runs."""

import re

import numpy as np
import pytest
from harness import INVARIANT, ROWS, Program, positions, whole_numbers


def lookup(shape, asked, *marks):
    program = Program()
    table = program.argument(whole_numbers(*shape), ROWS)
    program.result(program.gather(table, program.argument(asked, ROWS, *marks)))
    return program


def workspace(runner, program, *flags):
    return max(rank["workspace_bytes"] for rank in runner.stats(program, 2, *flags)["ranks"])


@pytest.mark.each_strategy("bucketed", "planned")
def test_a_forced_strategy_gets_the_limit_to_the_byte(runner, strategy):
    program = lookup((600, 16), np.arange(600)[::-1])
    needed = workspace(runner, program)
    assert workspace(runner, program, "--workspace-limit", needed) == needed
    message = runner.refuse(program, program.inputs, 2, "--workspace-limit", needed - 1)
    who = "planned routes need" if strategy == "planned" else "program needs"
    assert re.search(f"{who} a workspace of {needed} bytes.*the limit is {needed - 1}", message)


@pytest.mark.each_strategy("planned")
def test_a_plan_that_is_too_large_on_one_rank_strands_no_peer(runner):
    # Rank 2 holds and asks for nothing, so it stays within the limit.
    program, idle = Program(), "shard(0, sizes = [300, 300, 0])"
    table = program.argument(whole_numbers(600, 256), idle)
    program.result(program.gather(table, program.argument(np.arange(600)[::-1], idle)))
    message = runner.refuse(program, program.inputs, 3, "--workspace-limit", "256K")
    assert "the planned routes need a workspace of" in message
    assert "the limit is 262144" in message


@pytest.mark.parametrize(("rows", "marks"), [(2000, ()), (8, (INVARIANT,))])
def test_auto_fits_wherever_a_strategy_does(runner, rows, marks):
    # Direct needs least where it applies. Otherwise these tables are smaller than their buckets.
    program = lookup((rows, 64), positions(rows, 4000), *marks)
    smallest = "all_gather" if runner.backend == "cuda" else "direct"
    least = workspace(runner, program, "--strategy", smallest)
    assert workspace(runner, program, "--workspace-limit", least) <= least


def test_auto_leaves_planned_routes_room_beside_other_routes(runner):
    program = Program()
    table = program.argument(whole_numbers(2000, 64), ROWS)
    for marks in ([INVARIANT], []):
        program.result(program.gather(table, program.argument(positions(2000, 4000), ROWS, *marks)))
    assert workspace(runner, program, "--workspace-limit", "1000K") <= 1000 * 1024


def test_a_refusal_names_what_the_neediest_rank_needs(runner):
    program = Program()
    table = program.argument(whole_numbers(600, 16), ROWS)
    index = program.argument(positions(600, 900), "shard(0, sizes = [10, 90, 800])")
    program.result(program.gather(table, index))
    flags = ["--strategy", "bucketed"]
    most = max(rank["workspace_bytes"] for rank in runner.stats(program, 3, *flags)["ranks"])
    message = runner.refuse(program, program.inputs, 3, *flags, "--workspace-limit", "1")
    assert f"needs a workspace of {most} bytes" in message


def test_auto_is_refused_where_nothing_fits(runner):
    program = lookup((8, 64), positions(8, 4000))
    message = runner.refuse(program, program.inputs, 2, "--workspace-limit", "1K")
    assert "but the limit is 1024" in message


@pytest.mark.each_strategy("bucketed")
def test_the_limit_counts_the_copies_that_graphs_need(runner):
    if runner.backend != "cuda":
        pytest.skip("only CUDA captures graphs")
    program = lookup((600, 16), np.arange(600)[::-1])
    flags = ["--capture-graphs", "--workspace-limit", workspace(runner, program)]
    assert "but the limit is" in runner.refuse(program, program.inputs, 2, *flags)
