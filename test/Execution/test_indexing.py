"""Several indices, indices along a dimension, and the writes, against numpy."""

import numpy as np
import pytest
from harness import ROWS, brain, positions, whole_numbers, widened
from indexing import IndexingProgram, Key
from layouts import PerRank

COMBINERS = ["set", "sum", "max", "min"]


def read_and_write(p, table, indices, key, combiners=COMBINERS):
    rows = p.read(table, indices, key)
    p.result(rows)
    updates = p.argument(whole_numbers(*p.values[rows].shape, seed=3), "shard(0)")
    for how in combiners:
        p.result(p.write(how, table, indices, updates, key))


@pytest.mark.each_strategy
def test_rows_are_combined_in_every_way(runner):
    p = IndexingProgram()
    table = p.argument(whole_numbers(2, 10, 4), "zigzag(1)")
    # Cut along its second dimension, the index's last entry for a row may be on any rank.
    index = p.argument(positions(10, 4, 9, negative=True), "shard(1)")
    read_and_write(p, table, [index], Key(1, wrap=True, ignore=3))
    runner.check(p, 3)


def test_rows_are_combined_across_nodes(runner):
    p = IndexingProgram()
    table = p.argument(whole_numbers(9, 5), ROWS)
    read_and_write(p, table, [p.argument(positions(9, 300), "hashed(0)")], Key(0))
    runner.check(p, 4, "--strategy=direct", "--ranks-per-node=2")


@pytest.mark.parametrize(
    "cuts", ["shard(0), shard(1)", "hashed(1), zigzag(0)", "shard(1), shard(2)"]
)
def test_two_indices_that_broadcast(runner, cuts):
    p = IndexingProgram((2, 2))
    table = p.argument(whole_numbers(5, 7, 3), cuts)
    rows = p.argument(positions(5, 6, 1, negative=True), "shard(0), replicate")
    columns = p.argument(positions(7, 4).astype(np.int32), "replicate, shard(0)")
    key = Key(0, wrap=True, ignore=2)
    made = p.read(table, [rows, columns], key)
    updates = p.argument(whole_numbers(6, 4, 3, seed=3), "shard(1), shard(0)")
    p.result(made)
    p.result(p.write("set", table, [rows, columns], updates, key))
    runner.check(p, 4)


@pytest.mark.parametrize("index_cuts", ["shard(0), replicate", "shard(0), shard(1)"])
@pytest.mark.parametrize("lines", [4, 5])
def test_along_a_cut_dimension_of_cut_lines(runner, index_cuts, lines):
    p = IndexingProgram((2, 2))
    table = p.argument(whole_numbers(lines, 7, 3), "shard(0), shard(1)")
    index = p.argument(positions(7, lines, 9, 2), index_cuts)
    updates, key = p.argument(whole_numbers(lines, 9, 2), index_cuts), Key(1, along=True)
    p.result(p.read(table, [index], key))
    for how in ("set", "sum"):
        p.result(p.write(how, table, [index], updates, key))
    runner.check(p, 4, "--no-implicit-gather")


@pytest.mark.each_strategy("bucketed", "direct")
def test_extremes_and_copies_of_every_type_are_exact(runner):
    p, specials = IndexingProgram(), np.float32([np.nan, np.inf, -np.inf, -0.0, 0.0, -2, 2, -1])
    old, new = specials.repeat(8).reshape(8, 8), np.tile(specials, (40, 1))
    # Row 0 keeps its NaN, and row 1 is named often enough for a tree of subtotals.
    index = p.argument(np.r_[np.arange(8), np.ones(32, int)], ROWS)
    integers = [whole_numbers(8, 8), whole_numbers(40, 8, seed=1)]
    pairs = [[x.astype(dtype) for x in (old, new)] for dtype in ("f2", "f4", "f8")]
    pairs += [[x.astype(dtype) for x in integers] for dtype in ("i1", "i2", "i8")]
    for pair in [*pairs, [x > 0 for x in integers]]:
        table, updates = (p.argument(x, ROWS) for x in pair)
        for how in ("max", "min") if pair[0].dtype != "f4" else ("max", "min", "set"):
            p.result(p.write(how, table, [index], updates, Key(0)))
    table, updates = (p.argument(brain(x), ROWS) for x in (old, new))
    largest = Key(0).write("max", widened(brain(old)), widened(brain(new)), p.values[index])
    text = (
        f"shard.index_put max {table}[{index}], {updates} : $T, {p.type(index)}, {p.type(updates)}"
    )
    p.result(p.op(text, brain(largest)))
    runner.check(p, 2)


def test_a_label_costs_no_more_than_its_logit(runner):
    p = IndexingProgram()
    logits = p.argument(whole_numbers(64, 4096), "shard(1)")
    p.result(p.read(logits, [p.argument(positions(4096, 64, 1))], Key(1, along=True)))
    for rank in runner.stats(p, 4, "--no-implicit-gather")["ranks"]:
        assert rank["bytes_sent"] <= 4 * 64 * 4 * 4
        assert rank["workspace_bytes"] < 4 * 64 * 1024 or runner.backend == "cuda"


def test_a_hot_row_crosses_once_from_each_rank(runner):
    p = IndexingProgram()
    table = p.argument(whole_numbers(3000, 1024), ROWS)
    index = p.argument(np.zeros(300, int), ROWS, "shard.invariant")
    p.result(p.write("max", table, [index], p.argument(whole_numbers(300, 1024), ROWS), Key(0)))
    for rank in runner.stats(p, 3, "--strategy=planned")["ranks"]:
        assert rank["bytes_sent"] <= 4096


@pytest.mark.parametrize("along", [False, True])
def test_a_donated_table_is_set_in_place(runner, along):
    p = IndexingProgram()
    table = p.argument(whole_numbers(2048, 256).astype("f8"), ROWS, "shard.donate")
    index = p.argument(positions(2048, 4, 256) if along else positions(2048, 4), ROWS)
    updates = p.argument(whole_numbers(4, 256).astype("f8"), ROWS)
    p.result(p.write("set", table, [index], updates, Key(0, along)))
    for rank in runner.stats(p, 2)["ranks"]:
        assert rank["workspace_bytes"] < p.values[table].nbytes // 2 * (0.75 if along else 0.2)


@pytest.mark.parametrize(
    ("how", "of_table", "of_updates"),
    [("set", [0, 0, 30], [0, 12, 0, 24]), ("max", [4, 0, 30], [4, 4, 24, 0])],
)
def test_where_gradients_go(runner, how, of_table, of_updates):
    p = IndexingProgram()
    table, index = p.argument(np.float32([5, 1, 2]), ROWS), p.argument([0, 0, 1, 1], ROWS)
    updates = p.argument(np.float32([5, 5, np.nan, 9]), ROWS)
    p.result(p.write(how, table, [index], updates, Key(0)))
    wanted = [*p.wanted, np.float32(of_table), np.float32(of_updates)]
    runner.expect(p, [*p.inputs, np.float32([12, 24, 30])], wanted, 2, "--vjp")


def test_each_index_is_checked_against_its_own_extent(runner):
    p = IndexingProgram()
    indices = [p.argument(np.zeros(4, int), ROWS), p.argument([0, 0, 0, 7], ROWS)]
    p.result(p.read(p.argument(whole_numbers(10, 7), ROWS), indices, Key(0)))
    message = runner.refuse(p, p.inputs, 2)
    assert "position 7 is out of range" in message
    assert "p.mlir:3" in message


def test_a_per_rank_function_with_open_shapes(runner):
    text = """shard.mesh @m [x = ?]
    !t = tensor<?x?xf32>
    !i = tensor<?x?xi64>
    func.func @main(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
      %v = shard.take_along %t[%i] dim 1 : !t, !i -> !t
      %p = shard.argsort %v dim 1 : !t -> !i
      %r = shard.put_along set %t[%p], %v dim 1 : !t, !i, !t
      return %r : !t
    }"""
    table, index, key = whole_numbers(3, 6), positions(6, 3, 4), Key(1, along=True)
    values = key.read(table, index)
    wanted = key.write("set", table, values, np.argsort(values, 1, kind="stable"))
    runner.expect(text, [PerRank([table]), PerRank([index])], [PerRank([wanted])], 1)


def test_an_index_with_fewer_lines_than_its_table(runner):
    p = IndexingProgram()
    table, index = p.argument(whole_numbers(9, 4)), p.argument(positions(4, 5, 2), ROWS)
    p.result(p.read(table, [index], Key(1, along=True)))
    runner.check(p, 2)


NESTED = """shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>
!t = tensor<8xf32>
!i = tensor<8xi64>
func.func @main(%t: !t {shard.sharding = #rows}, %i: !i {shard.sharding = #rows, shard.invariant},
                %j: !i {shard.sharding = #rows, shard.invariant}) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %when = arith.constant WHEN : index
  %r = scf.for %k = %c0 to %c2 step %c1 iter_args(%s = %t) -> !t {
    %now = arith.cmpi eq, %k, %when : index
    %next = scf.if %now -> !t {
      %composed = shard.getitem %i[%j] : !i, !i -> !i
      %rows = shard.getitem %s[%composed] : !t, !i -> !t
      scf.yield %rows : !t
    } else {
      scf.yield %s : !t
    }
    scf.yield %next : !t
  }
  return %r : !t
}"""


@pytest.mark.each_strategy("planned", "direct", "auto")
def test_an_invariant_lookup_in_a_branch_fails_only_if_it_is_taken(runner):
    table, inner, outer = whole_numbers(8), positions(8, 8), np.arange(8)[::-1]
    runner.expect(NESTED.replace("WHEN", "1"), [table, inner, outer], [table[inner[outer]]], 2)
    inputs = [table, inner, outer + 1]
    runner.expect(NESTED.replace("WHEN", "5"), inputs, [table], 2)
    assert "position 8 is out" in runner.refuse(NESTED.replace("WHEN", "1"), inputs, 2)
