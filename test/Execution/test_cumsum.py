"""`shard.cumsum`, against numpy."""

import numpy as np
import pytest
from harness import BF16, Program, brain, widened


def sums_of(array, dim, reverse):
    wide = widened(array) if array.dtype == BF16 else array
    wide = wide.astype({"e": "f", "f": "d"}.get(array.dtype.char, wide.dtype))
    order = (lambda x: np.flip(x, dim)) if reverse else (lambda x: x)
    sums = order(np.add.accumulate(order(wide), dim, dtype=wide.dtype))
    return brain(sums) if array.dtype == BF16 else sums.astype(array.dtype)


def cumsum(p, name, dim, reverse=False):
    text = f"shard.cumsum {name} dim {dim} {'reverse' * reverse} : {p.type(name)} -> $T"
    return p.op(text, sums_of(p.values[name], dim, reverse))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "f8", BF16], ids=str)
def test_every_type_in_both_directions(runner, dtype):
    p, numbers = Program(), np.random.default_rng(0).normal(0, 50, (2, 40, 264))
    numbers[0, :2] = -0.0
    if dtype is not BF16 and dtype[0] != "f":
        numbers = numbers.astype("i8")
    x = p.argument(brain(numbers) if dtype is BF16 else numbers.astype(dtype), "shard(0)")
    for dim, reverse in [(1, False), (1, True), (2, False), (2, True)]:
        p.result(cumsum(p, x, dim, reverse))
    runner.expect(p, p.inputs, p.wanted, 3, "--no-implicit-gather", "--check")


@pytest.mark.parametrize("shape", [(7,), (7, 3), (0, 3), (7, 0), (1, 1)], ids=str)
def test_a_cut_dimension_is_moved_first(runner, shape):
    p = Program()
    p.result(cumsum(p, p.argument(np.ones(shape, "f"), "shard(0)"), 0))
    runner.expect(p, p.inputs, p.wanted, 3, "--check")


def test_the_gradient_sums_the_other_way(runner):
    p, cotangent = Program(), np.arange(12, dtype="f").reshape(3, 4)
    p.result(cumsum(p, p.argument(np.ones((3, 4), "f"), "shard(0)"), 1))
    wanted = [*p.wanted, sums_of(cotangent, 1, reverse=True)]
    runner.expect(p, [*p.inputs, cotangent], wanted, 2, "--vjp")
