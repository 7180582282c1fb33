"""Bags whose ranks hold neither the whole index nor a row for each id."""

import json

import numpy as np
import pytest
from bags import Bags
from harness import ROWS, positions, whole_numbers
from tape import gradients_of
from test_bags import BagProgram, negative_table


def check_gradients(runner, program, ranks, *flags):
    ((name, _),) = program.results
    cotangent = whole_numbers(*program.values[name].shape, seed=5)
    found = gradients_of(program, [(name, cotangent)])
    gradients = [np.float32(found[each]) for each in program.arguments if each in found]
    wanted = [*program.wanted, *gradients]
    runner.expect(
        program,
        [*program.inputs, cotangent],
        wanted,
        ranks,
        "--vjp",
        *flags,
        compare=np.testing.assert_array_equal,
    )


def with_offsets_for_each_row(program, extent):
    offsets = [[0, 2, 2, 6], [1, 5, 6, 7], [0, 0, 0, 0], [3, 4, 6, 7], [0, 1, 2, 3]]
    return Bags(
        program.argument(positions(extent, 5, 7), ROWS), offsets=program.argument(offsets, ROWS)
    )


def long_flat_bags(program, extent):
    """Of narrow rows, so that the whole index would be the largest tensor."""
    offsets = 7 + np.cumsum([0, 1024, 0, 2048, 1, 512])
    index = program.argument(positions(extent, 4000), ROWS)
    return Bags(index, offsets=program.argument(offsets))


@pytest.mark.each_strategy("auto", "direct", "bucketed")
def test_each_row_of_the_index_has_its_own_offsets(runner):
    program = BagProgram()
    for placement in (ROWS, "shard(1)"):
        table = program.argument(negative_table(), placement)
        bags = with_offsets_for_each_row(program, 9)
        program.every_op(table, bags)
        program.every_op(table, program.weighted(bags, ROWS))
    runner.check(program, 3)


def test_a_bad_offset_in_one_row_fails_the_call(runner):
    program = BagProgram()
    bags = with_offsets_for_each_row(program, 9)
    program.result(program.bag("sum", program.argument(negative_table(), ROWS), bags))
    program.inputs[1][3] = 3, 4, 6, 8
    assert "an offset is 8, but must be from 0 to 7" in runner.refuse(program, program.inputs, 3)


def test_a_flat_index_stays_cut_between_many_ranks(runner):
    if runner.backend == "mpi":
        pytest.skip("its launches are too slow for so many ranks")
    program = BagProgram()
    table, bags = program.argument(negative_table(40, 1), ROWS), long_flat_bags(program, 40)
    program.every_op(table, bags)
    program.every_op(table, program.weighted(bags, ROWS))
    runner.check(program, 12, "--no-implicit-gather")
    program.inputs[2][2] = 5
    outputs = [f"out{number}.npy" for number in range(len(program.results))]
    assert "must not decrease" in runner.refuse(program, program.inputs, 12, outputs=outputs)


@pytest.mark.parametrize("mode", ["sum", "max"])
def test_gradients_of_a_flat_index_that_stays_cut(runner, mode):
    if runner.backend != "threads":
        pytest.skip("the other backends have run the same ops")
    program = BagProgram()
    table, bags = program.argument(negative_table(40, 1), ROWS), long_flat_bags(program, 40)
    program.result(
        program.bag(mode, table, program.weighted(bags, ROWS) if mode == "sum" else bags)
    )
    check_gradients(runner, program, 12)


@pytest.mark.parametrize("mode", ["sum", "max"])
def test_gradients_keep_no_row_for_each_id(runner, mode):
    program = BagProgram()
    table = program.argument(whole_numbers(64, 128), ROWS)
    bags = Bags(program.argument(positions(64, 8, 256), ROWS))
    program.result(
        program.bag(mode, table, program.weighted(bags, ROWS) if mode == "sum" else bags)
    )
    check_gradients(runner, program, 2, "--stats", "stats.json")
    for rank in json.loads((runner.folder / "stats.json").read_text())["ranks"]:
        assert rank["workspace_bytes"] < 4 * 256 * 128 * 4 / 2
