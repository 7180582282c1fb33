"""Fused and vectorized code gives what the ops would give one by one."""

import numpy as np
import pytest
from compute import ComputeProgram
from harness import BF16, INVARIANT, ROWS, brain, positions, whole_numbers, widened


def reduce(p, combiner, source, dims, start, wanted):
    start = p.full(source, wanted.shape, start)
    text = f"linalg.reduce {{ arith.{combiner} }} ins({source} : {p.type(source)})"
    return p.op(f"{text} outs({start} : $T) dimensions = {dims}", wanted)


def test_each_op_of_a_chain_on_halves_is_rounded(runner):
    p, numbers = ComputeProgram(), np.random.default_rng(0).uniform(1, 9, (2, 37))
    for narrow, widen in [(brain, widened), (np.float16, np.float32)]:
        x, y = (p.argument(narrow(row)) for row in numbers)
        for op, function in [("mulf", np.multiply), ("addf", np.add), ("divf", np.divide)]:
            value = narrow(function(widen(p.values[x]), widen(p.values[y])))
            x = p.op(f"arith.{op} {x}, {y} : $T", value)
            x = p.op(f"math.sqrt {x} : $T", narrow(np.sqrt(widen(value))))
        p.result(x)
    runner.check(p, 1)


def test_moving_bf16_keeps_subnormals_and_the_payloads_of_nan(runner):
    p, bits = ComputeProgram(), np.uint16(np.resize([1, 0x7F81, 0x8000, 0xFFC3, 0x3F80], (3, 21)))
    p.result(p.broadcast(p.transpose(p.argument(bits.view(BF16)), [1, 0]), 2, 2))
    tiny = p.op("arith.constant dense<[0x0001, 0x3F80]> : $T", np.uint16([1, 0x3F80]).view(BF16))
    p.result(p.op(f"arith.extf {tiny} : {p.type(tiny)} to $T", np.float64([2.0**-133, 1])))
    runner.check(p, 1)


def test_extrema_keep_nan_and_the_sign_of_zero(runner):
    p = ComputeProgram()
    for dtype in (np.float16, np.float32, np.float64):
        # Each row has its one +0.0, or its one NaN, in another lane.
        zeros = dtype(np.where(np.eye(21), 0.0, -0.0))
        p.result(reduce(p, "maximumf", p.argument(zeros), [1], -1.0, np.zeros(21, dtype)))
        p.result(reduce(p, "minimumf", p.argument(-zeros), [0], 1.0, -np.zeros(21, dtype)))
        holed = p.argument(dtype(np.where(np.eye(21), np.nan, 2)))
        p.result(reduce(p, "maxnumf", holed, [1], 1.0, np.full(21, 2, dtype)))
        largest = reduce(p, "maximumf", holed, [1], 1.0, np.zeros(21, dtype))
        p.result(p.op(f"arith.cmpf uno, {largest}, {largest} : {p.type(largest)}", [True] * 21))
    runner.check(p, 1)


def test_a_long_sum_is_more_accurate_than_one_by_one(runner):
    """One by one, an f32 sum stops growing at 2^24."""
    p = ComputeProgram()
    terms = p.op("arith.constant dense<65.0> : $T", np.full((1024, 1024), 65, np.float32))
    p.result(reduce(p, "addf", terms, [0, 1], 0, np.float32(65 * 2**20)))
    runner.check(p, 1)


def test_math_does_not_depend_on_where_a_tensor_is_cut(runner):
    p = ComputeProgram()
    x = p.argument(np.float32(np.random.default_rng(0).normal(size=53)), ROWS)
    for op in ("tanh", "exp", "erf", "sin"):
        x = p.op(f"math.{op} {x} : $T", p.values[x])
    p.result(x)
    assert runner.launch(1, *runner.write(p, p.inputs), "--output=one.npy").returncode == 0
    runner.expect(p, p.inputs, [np.load(runner.folder / "one.npy")], 3, "--check")


def test_products_of_every_layout(runner):
    p, extents = ComputeProgram(), {"b": 2, "i": 37, "j": 29, "k": 23, "l": 5, "v": 230}
    formulas = "ik,kj->ij ki,kj->ij ik,jk->ji bik,bkj->bij ibk,jkb->jbi lik,kj->lij ikl,lkj->ij"
    for number, formula in enumerate(f"{formulas} iv,v->i vi,v->i v,vj->j".split()):
        dtype = [np.float32, np.float64][number % 2]
        left, right, start = (
            p.argument(dtype(whole_numbers(*(extents[loop] for loop in loops), seed=number)))
            for loops in formula.replace("->", ",").split(",")
        )
        p.result(p.contract(formula, left, right, start))
        p.result(p.contract(formula, left, right, p.fill(start, "0.0", 0)))
    # These two are taken in pieces.
    tall, small = p.argument(whole_numbers(500, 64) // 8), p.argument(whole_numbers(64, 64))
    p.result(p.contract("ik,kj->ij", tall, small, tall))
    p.result(p.contract("ki,kj->ij", tall, tall, p.fill(small, "0.0", 0)))
    square = p.argument(whole_numbers(20, 20), None, "shard.donate")
    p.result(p.contract("ik,kj->ij", square, square, square))
    runner.check(p, 1, "--repeat", "2")


def test_products_on_shards_of_which_some_are_empty(runner):
    p, cut = ComputeProgram(), "sizes = [40, 0, 3])"
    tall, weights = p.argument(whole_numbers(43, 20), f"shard(0, {cut}"), whole_numbers(20, 20)
    weights = p.argument(weights)
    p.result(p.contract("ik,kj->ij", tall, weights, tall))
    p.result(p.contract("ki,kj->ij", tall, tall, weights))
    runner.check(p, 3)


def test_many_ranks_multiply_at_once(runner):
    if runner.backend != "threads":
        pytest.skip("only threads share one OpenBLAS")
    p = ComputeProgram()
    tall, weights = (
        p.argument(whole_numbers(24 * 70, 128), ROWS),
        p.argument(whole_numbers(128, 128)),
    )
    p.result(p.contract("ik,kj->ij", tall, weights, tall), ROWS)
    runner.expect(p, p.inputs, p.wanted, 24)


@pytest.mark.parametrize("count", [1, 2])
def test_long_gathers_are_read_in_tiles(runner, count):
    p = ComputeProgram()
    table = p.argument(whole_numbers(500, 8), ROWS)
    bags = p.gather(table, p.argument(positions(500, 6001, 12, negative=True), ROWS), ignore=7)
    rows = p.values[bags]
    p.result(p.reduce("add", bags, [1]))
    p.result(p.reduce("max", bags, [0], -99))
    stats = runner.stats(p, count)
    if runner.backend != "cuda":
        assert stats["ranks"][0]["workspace_bytes"] < rows.nbytes / count / 2


@pytest.mark.parametrize("count", [1, 3])
def test_narrow_rows_are_read_in_place_where_a_tile_has_only_its_own(runner, count):
    p = ComputeProgram()
    cells = np.arange(90_001)[:, None] // 3 + [0, 1, 40]
    cells[[5_000, 50_000, 90_000], [0, 1, 2]] = -1, 17, 0
    points = p.argument(whole_numbers(30_041, 3), ROWS)
    corners = p.gather(points, p.argument(cells, ROWS), ignore=17)
    p.result(
        p.combine("mul", p.reduce("add", corners, [1]), p.argument(whole_numbers(90_001, 3), ROWS))
    )
    runner.check(p, count)


def test_a_gather_is_not_tiled_while_its_table_is_overwritten(runner):
    p = ComputeProgram()
    table = p.argument(whole_numbers(40_000, 16), ROWS, "shard.donate")
    rows = p.gather(table, p.argument(positions(40_000, 40_000), ROWS))
    p.result(p.combine("add", table, rows), ROWS)
    runner.check(p, 2)


@pytest.mark.parametrize("cut", [ROWS, "shard(0, sizes = [0, 9000, 5000])"])
def test_gathered_rows_are_added_without_being_stored(runner, cut):
    p = ComputeProgram()
    nodes = p.argument(whole_numbers(301, 64), ROWS, "shard.donate")
    source = p.argument(positions(301, 14_000, negative=True), cut)
    target = p.argument(positions(300, 14_000), cut, INVARIANT)
    messages = p.gather(nodes, source, ignore=5)
    p.result(p.add(nodes, target, messages, ignore=9), ROWS)

    planes = p.argument(np.float64(whole_numbers(2, 40, 32)), "shard(1)")
    few = p.argument(positions(40, 14_000), cut)
    zeros = p.redistribute(p.full(planes, (2, 300, 32), 0), "shard(1)")
    p.result(p.add(zeros, target, p.gather(planes, few, dim=1), dim=1), "shard(1)")
    stats = runner.stats(p, 3, *["--strategy=direct"] * (runner.backend != "cuda"))
    if runner.backend != "cuda":
        assert [rank["collectives"] for rank in stats["ranks"]] == [2, 2, 2]
        assert stats["ranks"][1]["workspace_bytes"] < p.values[messages].nbytes / 3
