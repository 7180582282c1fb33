"""Every strategy gives the same results."""

import numpy as np
import pytest
from harness import BF16, ROWS, Program, added, positions, whole_numbers

pytestmark = pytest.mark.each_strategy
# all_gather adds as bucketed does.
each_way_to_add = pytest.mark.each_strategy("padded", "direct", "planned", "bucketed")


def random_bits(dtype, *shape):
    """Among floats, these have NaNs with payloads, and subnormals."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.random.default_rng(1).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def test_a_gather_keeps_every_bit(runner):
    program = Program()
    index = program.argument(positions(53, 301, negative=True), ROWS)
    for dtype, width in [("i1", 67), ("i2", 1), ("f2", 3), (BF16, 33), ("f4", 129), ("f8", 5)]:
        table = program.argument(random_bits(dtype, 53, width), ROWS)
        program.result(program.gather(table, index))
    runner.check(program, 2, "--repeat", "2")


def test_odd_rows_on_any_dimension_of_uneven_and_empty_shards(runner):
    program = Program()
    asked = positions(23, 41, negative=True)
    index = program.argument(asked.astype(np.int32), "shard(0, sizes = [30, 11, 0])")
    everywhere = program.argument(asked)
    for dtype, shape, dim in [
        ("bool", (23, 3), 0),
        ("i1", (3, 23), 1),
        ("i8", (2, 23, 5), 1),
        ("f2", (3, 23, 7), 1),
        ("f4", (2, 3, 23), 2),
        ("f4", (23, 131), 0),
        ("f8", (23,), 0),
    ]:
        values = whole_numbers(*shape).astype(dtype)
        table = program.argument(values, f"shard({dim}, sizes = [0, 19, 4])")
        rows = program.gather(table, index, dim)
        program.result(rows)
        program.result(program.add(table, index, rows, dim, wrap=True))
        if dim == 1:
            program.result(program.gather(table, everywhere, dim))
    runner.check(program, 3, "--repeat", "2")


def test_routes_that_differ_only_in_wrap_or_ignore(runner):
    program = Program()
    table = program.argument(whole_numbers(7, 3), ROWS)
    # Each row is asked for from both ends, by every rank.
    mixed = program.argument(np.tile([6, -1, 0, -7, 3, -4, -1], 3), ROWS)
    addends = program.argument(whole_numbers(21, 3, seed=1), ROWS)
    for ignore in (None, -1, 6):
        program.result(program.gather(table, mixed, ignore=ignore))
        program.result(program.add(table, mixed, addends, wrap=True, ignore=ignore))
    plain = program.argument(np.tile([6, -1, 0, 6, 3, 3, -1], 3), ROWS)
    program.result(program.gather(table, plain, op="index_select", ignore=-1))
    for wrap in (False, True):
        program.result(program.add(table, plain, addends, wrap=wrap, ignore=-1))
    runner.check(program, 3)


def test_a_gathered_index(runner):
    program = Program()
    cells = program.argument(positions(11, 13, 3), ROWS)
    table = program.argument(whole_numbers(11, 2), ROWS)
    index = program.gather(cells, program.argument(positions(13, 8), ROWS))
    rows = program.gather(table, index)
    program.result(rows)
    program.result(program.add(table, index, rows))
    runner.check(program, 3, "--repeat", "2")


@each_way_to_add
def test_sums_are_narrowed_once_and_keep_the_sign_of_zero(runner):
    # Each rank sends two addends to each row, and rounding a rank's subtotal loses the small one.
    program, asked = Program(), np.tile([0, 0, 1, 1, 2, 2], 3)
    index = program.argument(asked, ROWS)
    for dtype, large in [("f4", 2**24), ("f2", 2**11)]:
        terms = np.concatenate([np.tile(pair, 3) for pair in ([large, 1], [-large, 0.5], [1, 1])])
        table = program.argument(np.zeros(3, dtype), ROWS)
        sums = program.add(table, index, program.argument(terms.astype(dtype), ROWS))
        program.result(sums, wanted=np.full(3, 3.5, dtype))
    # Rows get several terms, one, or none. A sum that starts from +0.0 loses the sign.
    sparse = program.argument([4, 4, 2, 0, 0, 5, 0, 2, 2], ROWS)
    for dtype in ("f2", "f4", "f8"):
        table = program.argument(np.full(6, -0.0, dtype), ROWS)
        sums = program.add(table, sparse, program.argument(np.full(9, -0.0, dtype), ROWS))
        program.result(sums, wanted=np.full(6, -0.0, dtype))
    runner.check(program, 3)


@each_way_to_add
def test_inexact_sums_have_equal_bits_in_every_run(runner):
    program, random = Program(), np.random.default_rng(2)
    table, asked = random.normal(size=(5, 3)), positions(5, 3000)
    terms = random.normal(size=(3000, 3)) * 10 ** random.uniform(-4, 4, (3000, 1))
    operands = [program.argument(array, ROWS) for array in (table, asked, terms)]
    program.result(program.add(*operands))
    words = runner.write(program, program.inputs)
    assert runner.launch(3, *words, "--output", "first.npy").returncode == 0
    first = np.load(runner.folder / "first.npy")
    np.testing.assert_allclose(first, added(table, asked, terms), rtol=1e-9)
    runner.expect(program, program.inputs, [first], 3, "--repeat", "4")


@each_way_to_add
def test_sums_into_fills_and_donated_tables(runner):
    program = Program()
    # The last rank asks for nothing, and nobody asks for its rows.
    asks = "shard(0, sizes = [4, 3, 0])"
    index = program.argument([5, 5, 0, 2, 0, 7, 5], asks)
    for dtype, literal, value in [
        ("f4", "1.5", 1.5),
        ("f4", "-0.0", -0.0),
        ("f2", "-2.5", -2.5),
        ("f8", "0.1", 0.1),
        ("i1", "-3", -3),
        ("i8", "-4294967297", -(2**32) - 1),
        ("bool", "true", True),
    ]:
        like = program.argument(whole_numbers(12, 3).astype(dtype), ROWS, "shard.donate")
        addends = program.argument(np.ones((7, 3), dtype), asks)
        program.result(program.add(program.fill(like, literal, value), index, addends), ROWS)
        program.result(program.add(like, index, addends))

    table = program.argument(whole_numbers(2, 12), "shard(1)")
    fill, rows = program.fill(table, "7.0", 7), program.gather(table, index, 1)
    once = program.add(fill, index, rows, 1)
    program.result(program.add(once, index, rows, 1), "shard(1)")
    program.result(program.add(fill, index, program.fill(rows, "2.0", 2), 1), "shard(1)")
    program.result(fill, "shard(1)")

    # Owners must not overwrite addends that their peers have yet to read.
    own = program.argument(whole_numbers(12, 3), ROWS, "shard.donate")
    program.result(program.add(own, program.argument(np.arange(12)[::-1], ROWS), own))
    runner.check(program, 3, "--repeat", "3", "--capture-graphs")
