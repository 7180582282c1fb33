"""Pooled lookups and their adjoints, against numpy and the unsharded run."""

import json
from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest
from bags import Bags, PoolingProgram
from harness import BF16, ROWS, PerRank, placements_of, positions, split, whole_numbers
from test_gradients import check_gradients

MODES = ["sum", "mean", "max"]
LENGTHS = np.array([2, 0, 4, 1, 4, 2, 1])
OFFSETS = np.array([1, 3, 3, 7, 8, 10])
NEVER_READ = 10**9


class BagProgram(PoolingProgram):
    def with_lengths(self, extent, index_at=ROWS, lengths_at=ROWS, dtype=np.int64):
        index = positions(extent, len(LENGTHS), 4)
        index[np.arange(4) >= LENGTHS[:, None]] = NEVER_READ
        return Bags(
            self.argument(index.astype(dtype), index_at),
            lengths=self.argument(LENGTHS.astype(dtype), lengths_at),
        )

    def with_offsets(self, extent, index_at=None, offsets_at=None, dtype=np.int64):
        index = positions(extent, 12)
        index[[0, 10, 11]] = -NEVER_READ
        return Bags(
            self.argument(index.astype(dtype), index_at),
            offsets=self.argument(OFFSETS.astype(dtype), offsets_at),
        )

    def weighted(self, bags, placement=None, dtype=np.float32):
        """An entry that does not count has a NaN."""
        index = self.values[bags.index]
        weights = np.where(abs(index) == NEVER_READ, np.nan, whole_numbers(*index.shape) // 8)
        return replace(bags, weights=self.argument(weights.astype(dtype), placement))

    def every_op(self, table, bags, at=None):
        """Means are exact for counts of 1, 2 and 4."""
        rows = self.values[table]
        for mode in MODES[: 1 if bags.weights else 3]:
            self.result(pooled := self.bag(mode, table, bags), at)
            if mode != "max":
                addends = whole_numbers(*self.values[pooled].shape, seed=2).astype(rows.dtype) // 4
                self.result(self.bag_add(mode, table, bags, self.argument(addends, at)))


def negative_table(rows=9, columns=3):
    """An owner that has none of a bag's rows must not give its maximum a zero."""
    return whole_numbers(rows, columns) - 50


@pytest.mark.each_strategy("auto", "direct", "planned", "bucketed", "padded", "all_gather")
def test_every_op_on_a_table_cut_by_rows(runner, ranks):
    program = BagProgram()
    for placement in (ROWS, "zigzag(0)"):
        table, bags = program.argument(negative_table(), placement), program.with_lengths(9)
        program.every_op(table, bags, ROWS)
        program.every_op(table, program.weighted(bags, ROWS), ROWS)
    runner.check(program, ranks)


def test_owners_pool_long_bags(runner, ranks):
    program = BagProgram()
    index = positions(300, 6, 64)
    index[1], index[2, :32], index[3] = 299, 5, 5
    bags = Bags(program.argument(index, ROWS), ignore=5)
    for placement in (ROWS, "zigzag(0)"):
        table = program.argument(negative_table(300, 24), placement)
        program.result(program.bag("max", table, bags))
        program.result(program.bag("mean", table, bags))
        program.every_op(table, program.weighted(bags, ROWS), ROWS)
    explained = runner.check(program, ranks, "--explain")
    assert ranks == 1 or (explained.stdout + explained.stderr).count("by the rows' owners") == 8


def test_a_forced_strategy_holds_for_a_small_table_too(runner):
    program = BagProgram()
    bags = Bags(program.argument(positions(23, 7, 12), ROWS))
    program.result(program.bag("sum", program.argument(whole_numbers(23, 4), ROWS), bags))
    message = runner.refuse(program, program.inputs, 3, "--strategy=planned")
    assert "the strategy planned does not apply" in message


def test_owners_send_a_row_for_each_bag(runner):
    program = BagProgram()
    table = program.argument(whole_numbers(4000, 32), ROWS)
    program.result(program.bag("sum", table, Bags(program.argument(positions(4000, 20, 50), ROWS))))
    for rank in runner.stats(program, 2)["ranks"]:
        assert rank["collectives"] == 2
        assert rank["bytes_sent"] == 10 * (50 * 4 + 32 * 8)
        assert rank["workspace_bytes"] < 10 * 50 * 32 * 4 / 3


@pytest.mark.parametrize("form", ["lengths", "offsets"])
def test_every_placement(runner, form):
    program, ranks, rows = BagProgram(), 3, negative_table()
    others = ["zigzag(0)", "root(1)"]
    flat = cycle([*placements_of((7 if form == "lengths" else 6,), ranks), *others][::-1])
    shape = (7, 4) if form == "lengths" else (12,)
    everywhere = [*placements_of(shape, ranks), *others]
    wanted = cycle([None, ROWS, "zigzag(0)", "shard(1)", "replicate", "root(2)", ROWS])
    modes, tables = cycle(MODES), [*placements_of(rows.shape, ranks), *others, "zigzag(1)"]
    tables = [program.argument(rows, at) for at in tables]
    for number, index_at in enumerate(everywhere):
        bags = getattr(program, f"with_{form}")(9, index_at, next(flat))
        weighted = program.weighted(bags, everywhere[number - 1])
        for table in tables:
            mode, at = next(modes), next(wanted)
            pooled = program.bag(mode, table, weighted if mode == "sum" else bags)
            program.result(pooled, at, split(program.values[pooled], at, ranks) if at else None)
            program.result(program.bag_add("sum", table, weighted, pooled))
    runner.check(program, ranks)


def test_results_follow_the_bags_of_the_index_and_adds_the_table(runner):
    program = BagProgram()
    for table_at, index_at in product([ROWS, "shard(1)", "replicate"], [ROWS, "replicate"]):
        table, bags = (
            program.argument(negative_table(), table_at),
            program.with_lengths(9, index_at),
        )
        pooled = program.bag("sum", table, bags)
        added = program.bag_add("sum", table, bags, pooled)
        program.result(pooled, wanted=split(program.values[pooled], index_at, 3))
        program.result(added, wanted=split(program.values[added], table_at, 3))
    runner.check(program, 3)


@pytest.mark.each_strategy("auto", "bucketed")
def test_several_axes(runner):
    program = BagProgram((2, 3))
    tables = [
        "shard(0), shard(0)",
        "shard(0), zigzag(0), order = [1, 0]",
        "shard(1), shard(0)",
        "shard(0), replicate",
        "root(1), shard(0)",
    ]
    batches = ["shard(0), shard(0)", "replicate, shard(0)", "shard(0), replicate"]
    modes = cycle([*MODES[::-1], "mean"])
    for table_at, at in product(tables, batches):
        table = program.argument(negative_table(13), table_at)
        for bags in (program.with_lengths(13, at, at), program.with_offsets(13)):
            program.result(pooled := program.bag(next(modes), table, bags), at)
            program.result(program.bag_add("mean", table, bags, pooled))
    runner.check(program, (2, 3))


@pytest.mark.each_strategy("auto", "padded")
def test_element_types_and_widths(runner):
    program = BagProgram()
    cases = [
        (np.float16, 8),
        (np.float16, 75),
        (np.float64, 1),
        (np.float64, 42),
        (np.float32, 1100),
    ]
    for (dtype, width), index_type in zip(cases, cycle([np.int32, np.int64])):
        table = program.argument((whole_numbers(9, width) // 4).astype(dtype), ROWS)
        program.every_op(table, program.with_lengths(9, dtype=index_type), ROWS)
        bags = program.with_offsets(9, dtype=index_type)
        program.every_op(table, program.weighted(bags, dtype=dtype))
    runner.check(program, 2)


def test_sums_are_narrowed_once(runner, ranks):
    """Each 1 is too small to change the sum in the table's own type."""
    program, index = BagProgram(), np.array([[0] + [2, 4, 6] * 4] * 2)
    for (dtype, large), at in product([(np.float16, 2**12), (np.float32, 2**25)], [ROWS, None]):
        table = program.argument(np.array([[large]] + [[1]] * 6, dtype), ROWS)
        program.result(program.bag("sum", table, Bags(program.argument(index, at))))
        ones = program.argument(np.ones((2, 1), dtype), at)
        program.result(program.bag_add("sum", table, Bags(program.argument(index * 0, at)), ones))
    runner.check(program, ranks)


def test_bf16(runner):
    def narrowed(array):
        return (
            (array.view(np.uint32) >> 16).astype(np.uint16).view(BF16) if array.ndim == 2 else array
        )

    program = BagProgram()
    table = program.argument(whole_numbers(9, 16) // 8, ROWS)
    program.every_op(table, program.with_offsets(9), ROWS)
    inputs, wanted = [*map(narrowed, program.inputs)], [*map(narrowed, program.wanted)]
    runner.expect(str(program).replace("f32", "bf16"), inputs, wanted, 3, "--check")


def test_f32_accumulator(runner):
    program = BagProgram()
    table = program.argument(np.array([[2**25], [1], [1], [1]], np.float32))
    pooled = program.bag("sum", table, Bags(program.argument(np.array([[0, 1, 2, 3]]))))
    program.result(pooled, wanted=np.array([[2**25]], np.float32))
    program.every_op(program.argument(negative_table(), ROWS), program.with_offsets(9))
    runner.check(program, 2, "--accumulator", "f32")


@pytest.mark.each_strategy("auto", "direct")
def test_special_values_and_empty_tensors(runner):
    program, rows = BagProgram(), negative_table()
    rows[1, 0], rows[7], rows[3] = np.nan, -np.inf, np.nan
    table = program.argument(rows, ROWS)
    index = np.array([[1, 8], [8, 1], [7, 7], [7, 0], [3, 3], [3, 5]])
    for at in (ROWS, None):
        program.result(program.bag("max", table, Bags(program.argument(index, at), ignore=3)))
    for shape, bags in [((9, 0), (3, 2)), ((9, 3), (0, 2)), ((9, 3), (4, 0)), ((0, 3), (4, 2))]:
        table = program.argument(whole_numbers(*shape), ROWS)
        ignored = np.full(bags, -1)
        program.every_op(table, Bags(program.argument(ignored, ROWS), ignore=-1))
        offsets = program.argument(np.arange(bags[0] + 1) * bags[1])
        program.every_op(table, Bags(program.argument(ignored.ravel()), offsets=offsets, ignore=-1))
    runner.check(program, 3)


def test_bags_longer_than_a_batch_and_hot_rows(runner):
    program, rng = BagProgram(), np.random.default_rng(0)
    offsets = np.cumsum([0, 2048, 0, 4096, *rng.integers(3, size=600)])
    index = np.minimum(rng.integers(60, size=offsets[-1] + 9), 40)
    bags = Bags(program.argument(index), offsets=program.argument(offsets))
    for at in (ROWS, None):
        table = program.argument(whole_numbers(41, 4), at)
        program.every_op(table, bags)
        program.every_op(table, program.weighted(bags))
    runner.check(program, 2)


SPARSE_STEP = """shard.mesh @m [x = ?]
    !table = tensor<?x16xf32>
    func.func @main(%table: !table {shard.donate}, %ids: tensor<?xi64>, %offsets: tensor<?xi64>)
        -> (tensor<?x16xf32>, !table) attributes {shard.per_rank = @m} {
      %pooled = shard.embedding_bag sum %table[%ids] offsets %offsets
          : !table, tensor<?xi64>, tensor<?xi64> -> tensor<?x16xf32>
      %step = arith.negf %pooled : tensor<?x16xf32>
      %updated = shard.embedding_bag_add sum %table[%ids], %step offsets %offsets
          : !table, tensor<?xi64>, tensor<?x16xf32>, tensor<?xi64> -> !table
      return %pooled, %updated : tensor<?x16xf32>, !table
    }"""


def test_sparse_update_of_each_ranks_own_table(runner):
    inputs, wanted = [PerRank() for _ in range(3)], [PerRank() for _ in range(2)]
    for rank in range(3):
        program = BagProgram()
        table = program.argument(whole_numbers(20000 + rank, 16))
        ids = program.argument(np.pad(positions(50, 10), (0, 100 * rank), constant_values=-7))
        bags = Bags(ids, offsets=program.argument(OFFSETS[rank:]))
        pooled = program.values[program.bag("sum", table, bags)]
        updated = program.values[program.bag_add("sum", table, bags, program.argument(-pooled))]
        for parts, part in zip(
            inputs + wanted, [*program.inputs[:3], pooled, updated], strict=True
        ):
            parts.append(part)
    runner.expect(SPARSE_STEP, inputs, wanted, 3, "--stats", "stats.json")
    for rank in json.loads((runner.folder / "stats.json").read_text())["ranks"]:
        assert rank["collectives"] == 0
        assert rank["workspace_bytes"] < 20000 * 16 * 4 / 10


@pytest.mark.parametrize(
    ("form", "operand", "place", "value", "message"),
    [
        ("lengths", 1, (6, 0), 9, "position 9 is out of range for extent 9"),
        ("lengths", 1, (2, 3), -1, "position -1 is out of range for extent 9"),
        ("lengths", 2, 5, 5, "a length is 5, but must be from 0 to 4"),
        ("lengths", 2, 0, -(2**63), f"a length is {-(2**63)}, but must be from 0 to 4"),
        ("offsets", 1, 9, -(2**63), f"position {-(2**63)} is out of range"),
        ("offsets", 2, 2, 2, "offset 2 follows offset 3, but offsets must not decrease"),
        ("offsets", 2, 0, -1, "an offset is -1, but must be from 0 to 12"),
        ("offsets", 2, 5, 2**62, f"an offset is {2**62}, but must be from 0 to 12"),
    ],
)
def test_faults_name_their_value(runner, form, operand, place, value, message):
    program = BagProgram()
    table = program.argument(negative_table(), "zigzag(0)")
    bags = getattr(program, f"with_{form}")(9)
    program.result(program.bag_add("mean", table, bags, program.bag("mean", table, bags)))
    inputs = [array.copy() for array in program.inputs]
    inputs[operand][place] = value
    error = runner.refuse(program, inputs, 3)
    assert "p.mlir:3:" in error
    assert message in error


def pooled_model(table, row_weights, flat_weights, addends):
    program = BagProgram()
    table, row_weights = program.argument(table, ROWS), program.argument(row_weights, ROWS)
    flat_weights, addends = program.argument(flat_weights), program.argument(addends, ROWS)
    by_lengths, by_offsets = program.with_lengths(9), replace(program.with_offsets(9), ignore=4)
    for bags, weights in [(by_lengths, row_weights), (by_offsets, flat_weights)]:
        for mode in MODES:
            program.result(program.bag(mode, table, bags))
        program.result(program.bag("sum", table, replace(bags, weights=weights)))
    program.result(program.bag_add("mean", table, by_lengths, addends))
    program.result(program.bag_add("sum", table, replace(by_lengths, weights=row_weights), addends))
    return program


@pytest.mark.each_strategy("auto", "bucketed")
def test_gradients(runner, ranks):
    check_gradients(runner, pooled_model, [(9, 2), (7, 4), (12,), (7, 2)], ranks)


def test_the_first_tie_for_a_maximum_takes_its_gradient(runner):
    program = BagProgram()
    table = program.argument(np.array([[0], [-3], [0], [-1]], np.float32), ROWS)
    index = program.argument(np.array([[0, 1, 2, 9], [3, 3, 9, 1]]), ROWS)
    program.result(program.bag("max", table, Bags(index, ignore=9)))
    cotangent, gradient = (
        np.array([[6], [8]], np.float32),
        np.array([[6], [0], [0], [8]], np.float32),
    )
    runner.expect(program, [*program.inputs, cotangent], [*program.wanted, gradient], 2, "--vjp")


def test_bags_of_thousands_of_ids(runner):
    """A GPU pools them in chunks, which these start before, at and within."""
    program, index = BagProgram(), positions(50, 5000)
    table = program.argument(negative_table(50))
    offsets = program.argument(np.array([0, 3, 3, 64, 2112, 2113, 4999]))
    bags = Bags(program.argument(index), offsets=offsets, ignore=7)
    for mode in ("sum", "max"):
        program.result(program.bag(mode, table, bags))
    program.result(program.bag("mean", table, Bags(program.argument(index[None, :2048]))))
    runner.check(program, 1)
