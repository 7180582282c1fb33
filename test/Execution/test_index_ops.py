"""Gathers and adds under every pairing of placements, against numpy and the unsharded run."""

from itertools import product

import numpy as np
import pytest
from harness import BF16, ROWS, PerRank, Program, placements_of, positions, split, whole_numbers


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.each_cheap_strategy
def test_gather_follows_its_index_under_every_pairing(runner, ranks, dim):
    program, table = Program(), whole_numbers(7, 4)
    index = positions(table.shape[dim], 3, 6, negative=True)
    tables = [program.argument(table, at) for at in placements_of(table.shape, ranks)]
    for placement in placements_of(index.shape, ranks):
        asked = program.argument(index, placement)
        wanted = PerRank(table.take(part, dim) for part in split(index, placement, ranks))
        for source in tables:
            program.result(program.gather(source, asked, dim), wanted=wanted)
    runner.check(program, ranks)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.each_strategy("padded")
def test_add_follows_its_table_under_every_pairing(runner, ranks, dim):
    program, table = Program(), whole_numbers(7, 4)
    index = positions(table.shape[dim], 6, negative=True)
    addends = whole_numbers(*table.take(index, dim).shape, seed=1)
    indices = [program.argument(index, at) for at in placements_of(index.shape, ranks)]
    all_addends = [program.argument(addends, at) for at in placements_of(addends.shape, ranks)[::2]]
    for placement in placements_of(table.shape, ranks):
        dest = program.argument(table, placement)
        for asked in indices:
            for terms in all_addends:
                sums = program.add(dest, asked, terms, dim, wrap=True)
                program.result(sums, wanted=split(program.values[sums], placement, ranks))
    runner.check(program, ranks)


@pytest.mark.each_cheap_strategy
def test_middle_dimension_with_an_index_cut_on_its_second(runner, ranks):
    program = Program()
    table = program.argument(whole_numbers(2, 9, 3), "shard(1)")
    index = program.argument(positions(9, 2, 7).astype(np.int32), "shard(1)")
    rows = program.gather(table, index, 1)
    program.result(rows)
    program.result(program.add(table, index, rows, 1))
    runner.check(program, ranks)


def test_results_lie_where_they_are_promised(runner, ranks):
    program, table, index = Program(), whole_numbers(7, 4), positions(7, 6)
    for source in (ROWS, "shard(1)", "replicate"):
        for asked in (ROWS, "replicate"):
            operands = program.argument(table, source), program.argument(index, asked)
            for placement in placements_of(table[index].shape, ranks):
                rows = program.gather(*operands, op="index_select")
                program.result(rows, placement, split(table[index], placement, ranks))
    runner.check(program, ranks)


@pytest.mark.each_cheap_strategy
def test_every_element_type(runner, ranks):
    program = Program()
    index = program.argument(positions(9, 11), ROWS)
    for dtype in ("bool", "int8", "int16", "int32", "int64", "float16", "float32", "float64"):
        table = program.argument(whole_numbers(9, 3).clip(0).astype(dtype), ROWS)
        rows = program.gather(table, index)
        program.result(rows)
        program.result(program.add(table, index, rows))
    runner.check(program, ranks)


@pytest.mark.each_cheap_strategy
def test_halves_are_summed_in_f32(runner):
    program, ones = Program(), np.ones(4099, np.float16)
    index = program.argument(np.full(len(ones), 1), ROWS)
    program.result(
        program.add(program.argument(ones[:2], ROWS), index, program.argument(ones, ROWS))
    )
    brain = np.full(len(ones), 0x3F80, np.uint16).view(BF16)
    table, addends = program.argument(brain[:2], ROWS), program.argument(brain, ROWS)
    types = f"$T, {program.type(index)}, {program.type(addends)}"
    sums = np.array([0x3F80, 0x4580], np.uint16).view(BF16)
    program.result(program.op(f"shard.index_add {table}[{index}], {addends} dim 0 : {types}", sums))
    runner.check(program, 3)


@pytest.mark.parametrize(("accumulator", "total"), [("f64", 2**24 + 2), ("f32", 2**24)])
@pytest.mark.each_cheap_strategy
def test_the_accumulator_decides_how_f32_is_rounded(runner, accumulator, total):
    program = Program()
    table = program.argument(np.float32([0, 0]), ROWS)
    addends = program.argument(np.float32([2**24, 1, 0, 0, 0, 1]), ROWS)
    sums = program.add(table, program.argument(np.full(6, 1), ROWS), addends)
    program.result(sums, wanted=np.float32([0, total]))
    runner.check(program, 2, "--accumulator", accumulator)


@pytest.mark.each_strategy
def test_few_or_no_rows_and_requests(runner):
    program = Program()
    for table_shape, index_shape in [
        ((2, 3), (9,)),
        ((8, 3), (1,)),
        ((8, 3), (0,)),
        ((0, 3), (0,)),
        ((8, 0), (4,)),
        ((8,), (3, 0)),
    ]:
        table = program.argument(whole_numbers(*table_shape), ROWS)
        index = program.argument(positions(max(table_shape[0], 1), *index_shape), ROWS)
        rows = program.gather(table, index)
        program.result(rows)
        program.result(program.add(table, index, rows))
    runner.check(program, 5)


@pytest.mark.each_cheap_strategy
def test_a_scalar_index(runner, ranks):
    program = Program()
    table, index = program.argument(whole_numbers(7), ROWS), program.argument(-2)
    element = program.gather(table, index)
    program.result(element)
    program.result(program.add(table, index, element, wrap=True))
    runner.check(program, ranks)


@pytest.mark.each_cheap_strategy
def test_ignored_positions_gather_zeros_and_add_nothing(runner):
    program, pairings = Program(), [(ROWS, ROWS), (ROWS, "replicate"), ("replicate", ROWS)]
    for ignore, (source, placement) in product([-100, -1, 3], pairings):
        asked = np.array([ignore, 6, -2, ignore, 0, -4, ignore])
        table = program.argument(whole_numbers(7, 2) + 100, source)
        index = program.argument(asked, placement)
        program.result(program.gather(table, index, ignore=ignore))
        addends = program.argument(
            np.where(asked == ignore, np.nan, 1).astype("f4").repeat(2).reshape(-1, 2)
        )
        program.result(program.add(table, index, addends, wrap=True, ignore=ignore))
    runner.check(program, 3)


@pytest.mark.each_cheap_strategy
def test_a_gathered_index_and_a_constant_one(runner, ranks):
    program = Program()
    links = program.argument(positions(11, 11), ROWS)
    starts = program.op("arith.constant dense<[10, 0, -3]> : $T", np.array([10, 0, -3]))
    program.result(program.gather(links, program.gather(links, program.gather(links, starts))))
    runner.check(program, ranks)


@pytest.mark.each_cheap_strategy
def test_ranks_bring_their_own_sizes(runner):
    program, table, index = Program(), whole_numbers(9, 2), positions(9, 7)
    rows_at, asks_at, brought = (
        "shard(0, sizes = [1, 8, 0])",
        "shard(0, sizes = [5, 0, 2])",
        "shard(0, sizes = ?)",
    )
    source = program.argument(table, brought, given=split(table, rows_at, 3))
    asked = program.argument(index, brought, given=split(index, asks_at, 3))
    rows = program.gather(source, asked)
    sums = program.add(source, asked, rows)
    program.result(rows, wanted=split(table[index], asks_at, 3))
    program.result(sums, brought, split(program.values[sums], rows_at, 3))
    if runner.strategy == "planned":
        program.fix_indices()
    text = str(program).replace("tensor<9x", "tensor<?x").replace("tensor<7x", "tensor<?x")
    runner.expect(text, program.inputs, program.wanted, 3, "--check")


@pytest.mark.each_cheap_strategy
def test_invariant_and_donated_arguments_over_repeated_calls(runner, ranks):
    program = Program()
    table = program.argument(whole_numbers(9, 2), ROWS, "shard.donate")
    index = program.argument(positions(9, 7), ROWS, "shard.invariant")
    fixed = program.argument(whole_numbers(9, 2, seed=1), "shard(1)", "shard.invariant")
    program.result(program.gather(table, index))
    program.result(program.add(table, index, program.gather(fixed, index)))
    program.result(fixed)
    runner.check(program, ranks, "--repeat", "3")
    runner.check(program, ranks, "--repeat", "3", "--capture-graphs")


@pytest.mark.each_cheap_strategy
def test_a_donated_table_that_is_read_again_keeps_its_value(runner):
    program = Program()
    table = program.argument(whole_numbers(9, 2), ROWS, "shard.donate")
    index = program.argument(positions(9, 7), ROWS)
    sums = program.add(table, index, program.argument(whole_numbers(7, 2), ROWS))
    for result in (sums, program.gather(table, index), table, sums, table):
        program.result(result)
    runner.check(program, 2, "--repeat", "2")


def test_a_result_follows_its_index_whatever_its_other_users_want(runner):
    program, table, index = Program(), whole_numbers(6, 4), positions(6, 8)
    source, asked = program.argument(table, "shard(1)"), program.argument(index, ROWS)
    rows = program.gather(source, asked)
    program.result(rows, wanted=split(table[index], ROWS, 2))
    program.result(program.add(source, asked, rows), "shard(1)")
    runner.check(program, 2)


def test_the_check_allows_for_sums_that_cancel(runner):
    program = Program()
    index = program.argument(np.zeros((2, 2), np.int64), "shard(1)")
    addends = program.argument([[0.1, 0.2], [-0.1, -0.2]], "shard(1)")
    program.result(program.add(program.argument([0.0, 0.0], ROWS), index, addends))
    done = runner.launch(2, *runner.write(program, program.inputs), "--check")
    assert "check passed: float sums differ" in done.stdout


def test_the_check_fails_where_results_differ(runner):
    # Only in the unsharded order do the two large terms meet, and overflow.
    program = Program()
    index = program.argument(np.zeros((2, 2), np.int64), "shard(1)")
    addends = program.argument(np.float32([[3e38, 3e38], [-3e38, -3e38]]), "shard(1)")
    program.result(program.add(program.argument(np.float32([0, 0]), ROWS), index, addends))
    message = runner.refuse(program, program.inputs, 2, "--check", "--accumulator", "f32")
    assert "check failed: result 0: has 0 at [0], but the unsharded program gives inf" in message
