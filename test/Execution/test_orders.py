"""`shard.argsort` and `shard.top_k`, against numpy."""

import numpy as np
import pytest
from harness import BF16, ROWS, brain, whole_numbers
from indexing import IndexingProgram


def test_every_type_sorts_stably_with_nan_last(runner):
    p, numbers = IndexingProgram(), whole_numbers(3, 150, 2)
    for kind, special in enumerate([np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0]):
        numbers[:, kind::17] = special
    finite = whole_numbers(3, 150, 2) * 2.0**33 + whole_numbers(3, 150, 2, seed=1).astype(float)
    arrays = [finite > 0, *(finite.astype("i8").astype(d) for d in ("i1", "i2", "i4", "i8"))]
    arrays += [*(numbers.astype(d) for d in ("f2", "f4", "f8")), brain(numbers)]
    for array in arrays:
        x = p.argument(array, ROWS)
        p.result(p.argsort(x, 1, descending=array.dtype.itemsize == 4 or array.dtype == BF16))
        p.result(p.top_k(x, 9, 1)[1])
    runner.check(p, 3, "--no-implicit-gather")


@pytest.mark.parametrize("cut", ["shard(1, sizes = [2, 0, 997, 1])", "zigzag(1)", "hashed(1)"])
def test_top_k_sends_only_candidates_and_keeps_ties_in_order(runner, cut):
    p = IndexingProgram()
    for name in p.top_k(p.argument(whole_numbers(6, 1000), cut), 3, 1):
        p.result(name)
    for rank in runner.stats(p, 4, "--no-implicit-gather")["ranks"]:
        assert rank["bytes_sent"] <= 3 * 6 * 3 * (4 + 8)


def test_the_gradient_of_top_k_goes_to_its_positions(runner):
    p = IndexingProgram()
    p.result(p.top_k(p.argument(np.float32([1, 7, 3, 7, 7]), ROWS), 2, 0)[0])
    wanted = [*p.wanted, np.float32([0, 10, 0, 20, 0])]
    runner.expect(p, [*p.inputs, np.float32([10, 20])], wanted, 3, "--vjp")


def test_a_k_past_a_late_extent_is_refused(runner):
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<6xf32> {
      %v, %p = shard.top_k 6 %x dim 0 : tensor<?xf32> -> tensor<6xf32>, tensor<6xi64>
      return %v : tensor<6xf32>
    }"""
    assert "k = 6, but dimension 0 has only 5" in runner.refuse(text, [whole_numbers(5)], 1)


@pytest.mark.parametrize("cut", ["shard(0, sizes = [2, 0, 997, 1])", "zigzag(0)", "hashed(0)"])
def test_the_ranks_sort_one_line_together(runner, cut):
    p, numbers = IndexingProgram(), whole_numbers(1000)
    for kind, special in enumerate([np.nan, np.inf, -np.inf, -0.0]):
        numbers[kind::23] = special
    p.result(p.argsort(p.argument(numbers, cut), 0, descending="zigzag" in cut))
    extremes = np.int8([127, -128, 5])[np.arange(2000).reshape(1000, 2) % 3]
    p.result(p.argsort(p.argument(extremes, cut), 0, descending="zigzag" not in cut))
    runner.check(p, 4, "--no-implicit-gather")


def test_a_sorted_line_is_on_no_rank_whole(runner):
    p = IndexingProgram()
    p.result(p.argsort(p.argument(np.random.default_rng(0).random(30_011), ROWS), 0))
    for rank in runner.stats(p, 3, "--no-implicit-gather")["ranks"]:
        assert rank["bytes_sent"] <= 10_100 * (3 * 16 + 8)


def test_lines_are_dealt_out_and_not_assembled(runner):
    p = IndexingProgram()
    p.result(p.argsort(p.argument(np.int8(whole_numbers(301, 4)), ROWS), 0), ROWS)
    runner.check(p, 2, "--no-implicit-gather")


def test_a_sort_in_a_program_with_gradients(runner):
    p = IndexingProgram()
    p.result(p.argsort(p.argument(whole_numbers(5, 2), "replicate"), 0))
    runner.expect(p, p.inputs, [*p.wanted, np.zeros((5, 2), "f")], 1, "--vjp")
