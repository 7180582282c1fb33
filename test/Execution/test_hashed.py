"""The placement `hashed`, against the manual's definition in layouts.py."""

import numpy as np
import pytest
from harness import ROWS, Program, positions, split, whole_numbers
from layouts import hashed_owner
from test_gradients import check_gradients
from test_pictures import draw, on_mesh
from windows import Window, WindowProgram

HASHED = "hashed(0)"


def test_each_ranks_file_holds_its_positions_in_order(runner, ranks):
    program, table = Program(), whole_numbers(3, 23)
    given = program.argument(table, "hashed(1)", given=split(table, "hashed(1)", ranks))
    for placement in ("replicate", "shard(1)", "zigzag(1)", "hashed(0)", "root(0)"):
        program.result(program.redistribute(given, placement), placement)
    in_blocks = program.argument(table, "shard(1)")
    program.result(in_blocks, "hashed(1)", split(table, "hashed(1)", ranks))
    runner.check(program, ranks)


@pytest.mark.each_cheap_strategy
def test_a_lookup_and_an_add(runner):
    program = Program()
    table = program.argument(whole_numbers(41, 3), HASHED)
    index = program.argument(positions(41, 30, negative=True), ROWS)
    program.result(rows := program.gather(table, index))
    program.result(program.add(table, index, rows, wrap=True), HASHED)
    runner.check(program, 3)


def test_a_gradient(runner):
    def model(rows):
        program = Program()
        table = program.argument(rows, HASHED)
        program.result(program.gather(table, program.argument(positions(11, 9), HASHED)))
        return program

    check_gradients(runner, model, [(11, 2)], 3)


def test_a_window_sees_true_neighbours(runner):
    program = WindowProgram()
    signal = program.argument(whole_numbers(2, 20), "hashed(1)")
    taps = program.argument(whole_numbers(2, 3))
    program.result(program.convolve(signal, taps, [Window(3, 2)]), "hashed(1)")
    runner.check(program, 3)


def test_a_bad_position_is_named_as_it_was_given(runner):
    program = Program()
    table = program.argument(whole_numbers(41, 3), HASHED)
    program.result(program.gather(table, program.argument(np.array([3, 40, 57]), ROWS)))
    assert "position 57 is out of range for extent 41" in runner.refuse(program, program.inputs, 3)


def test_only_an_index_made_from_the_layout_overflows(runner):
    if runner.backend != "cuda":
        pytest.skip("CPUs send what a bucket holds, so they need no derived capacity")
    extent, flags = 8000, ["--ranks-per-node=2", "--strategy=direct"]

    def lookup(index):
        program = Program()
        table = program.argument(whole_numbers(extent, 16), HASHED)
        program.result(program.gather(table, program.argument(np.tile(index, 4), ROWS)))
        return program

    stats = runner.stats(lookup(np.arange(2000)), 4, *flags)
    assert max(rank["network_bytes_sent"] for rank in stats["ranks"]) < 0.75 * 2000 * (64 + 4)
    crowded = lookup([at for at in range(extent) if hashed_owner(at, extent, 4) == 3])
    message = runner.refuse(crowded, crowded.inputs, 4, *flags)
    assert "needed a capacity of 2000 rows" in message and "capacity factor of 2" in message
    runner.check(crowded, 4, *flags, "--capacity-factor=2")


def test_a_picture_of_a_long_dimension_says_that_it_is_hashed(runner):
    draw(runner, on_mesh((3,), ((1000, 4), HASHED)), 3)
    assert "a hash deals out dim 0" in (runner.folder / "p.svg").read_text()


def test_an_index_that_the_compiler_hashes_too_does_not_overflow(runner):
    program = Program()
    table = program.argument(whole_numbers(20000, 4), HASHED)
    index = program.argument(np.arange(8000), HASHED)
    program.result(program.gather(table, index), HASHED)
    runner.check(program, 4, "--strategy=bucketed")
