"""`shard.cumsum`, against numpy."""

import numpy as np
import pytest
from harness import BF16, brain, whole_numbers
from indexing import IndexingProgram, sums_of


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "f8", BF16], ids=str)
def test_every_type_in_both_directions(runner, dtype):
    p, numbers = IndexingProgram(), np.random.default_rng(0).normal(0, 50, (2, 40, 264))
    numbers[0, :2] = -0.0
    if dtype is not BF16 and dtype[0] != "f":
        numbers = numbers.astype("i8")
    x = p.argument(brain(numbers) if dtype is BF16 else numbers.astype(dtype), "shard(0)")
    for dim, reverse in [(1, False), (1, True), (2, False), (2, True)]:
        p.result(p.cumsum(x, dim, reverse))
    runner.expect(p, p.inputs, p.wanted, 3, "--no-implicit-gather", "--check")


@pytest.mark.parametrize("shape", [(7,), (7, 3), (0, 3), (7, 0), (1, 1)], ids=str)
def test_a_cut_dimension(runner, shape):
    p = IndexingProgram()
    p.result(p.cumsum(p.argument(np.ones(shape, "f"), "shard(0)"), 0))
    runner.expect(p, p.inputs, p.wanted, 3, "--check")


def test_the_gradient_sums_the_other_way(runner):
    p, cotangent = IndexingProgram(), np.arange(12, dtype="f").reshape(3, 4)
    p.result(p.cumsum(p.argument(np.ones((3, 4), "f"), "shard(0)"), 1))
    wanted = [*p.wanted, sums_of(cotangent, 1, reverse=True)]
    runner.expect(p, [*p.inputs, cotangent], wanted, 2, "--vjp")


@pytest.mark.parametrize("cut", ["shard(1, sizes = [2, 0, 997, 1])", "zigzag(1)"])
def test_only_the_totals_of_blocks_travel(runner, cut):
    p = IndexingProgram()
    x = p.argument(whole_numbers(6, 1000), cut)
    p.result(p.cumsum(x, 1))
    p.result(p.cumsum(x, 1, reverse=True))
    spans = 2 if "zigzag" in cut else 1
    for rank in runner.stats(p, 4, "--no-implicit-gather")["ranks"]:
        assert rank["bytes_sent"] <= 2 * 3 * spans * 6 * 8


def test_halves_are_rounded_once_across_ranks(runner):
    p = IndexingProgram()
    p.result(p.cumsum(p.argument(np.ones(3 * 2049, np.float16), "shard(0)"), 0))
    p.result(p.cumsum(p.argument(np.float32([-0.0, -0.0, np.inf, 1]), "hashed(0)"), 0))
    runner.check(p, 3)


def test_long_lines_are_summed_in_chunks(runner):
    p = IndexingProgram()
    for shape, dim in (((70_001,), 0), ((2, 5000, 3), 1)):
        x = p.argument(whole_numbers(*shape), "shard(0)")
        p.result(p.cumsum(x, dim))
        p.result(p.cumsum(x, dim, reverse=True))
    runner.check(p, 2)
