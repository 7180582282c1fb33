"""Convolutions, pools and stencils along cut dimensions."""

from pathlib import Path

import numpy as np
import pytest
from harness import split, whole_numbers
from numpy.lib.stride_tricks import sliding_window_view
from windows import Window, WindowProgram, convolved, gradients

CAUSAL = [Window(7, low=6)]
NO_GATHER = "--no-implicit-gather"


def sent(stats):
    assert [rank["collectives"] for rank in stats["ranks"]] == [1] * len(stats["ranks"])
    return sum(rank["bytes_sent"] for rank in stats["ranks"])


def convolution(mesh, placement, shape, windows, fill=0):
    p = WindowProgram(mesh)
    x = p.argument(whole_numbers(*shape), placement)
    w = p.argument(whole_numbers(shape[0], *(window.taps for window in windows), seed=1))
    y = p.convolve(x, w, windows, fill)
    p.result(y, wanted=split(p.values[y], placement, mesh))
    return p


@pytest.mark.parametrize(("placement", "seams"), [("shard(1)", 2), ("zigzag(1)", 4)])
def test_only_halos_travel_and_no_padded_copy_is_made(runner, placement, seams):
    stats = runner.stats(convolution((3,), placement, (5, 6000), CAUSAL), 3, NO_GATHER)
    assert sent(stats) == seams * 5 * 6 * 4
    assert all(rank["workspace_bytes"] < 5 * 2000 * 4 / 4 for rank in stats["ranks"])


def test_a_wide_halo_crosses_empty_and_short_shards(runner):
    p = convolution((5,), "shard(1, sizes = [3, 0, 1, 0, 8])", (2, 12), CAUSAL, fill=3)
    assert sent(runner.stats(p, 5, NO_GATHER)) == (3 + 4) * 2 * 4


def test_a_shard_that_lies_between_two_windows(runner):
    windows = [Window(1, high=3, stride=2)]
    p = WindowProgram((5,))
    x = p.argument(whole_numbers(2, 2), "shard(1, sizes = [0, 0, 1, 1, 0])")
    p.result(p.convolve(x, p.argument(whole_numbers(2, 1, seed=1)), windows))
    runner.check(p, 5)


def test_corners_come_in_the_same_exchange(runner):
    p = convolution((2, 2), "shard(1), shard(2)", (1, 8, 6), [Window(3, 1, 1)] * 2)
    assert sent(runner.stats(p, (2, 2), NO_GATHER)) == 4 * (4 + 3 + 1) * 4


def test_three_dimensions_with_strides_and_dilations(runner):
    windows = [Window(3, 1, 1, stride=2), Window(2, 0, 3, dilation=3), Window(3)]
    p = convolution((2, 2), "shard(1), zigzag(2)", (2, 9, 12, 5), windows)
    runner.check(p, (2, 2), NO_GATHER)


def test_a_max_pool_and_its_gradient(runner):
    p, x = WindowProgram(), np.random.default_rng(0).permutation(2 * 21).astype(np.float32)
    x = x.reshape(1, 2, 21) - 50
    padded = p.pad(p.argument(x, "shard(2)"), [0, 0, 1], [0, 0, 1], -99)
    windows = sliding_window_view(p.values[padded], 3, 2)[:, :, ::2]
    y, kernel = windows.max(3), p.op("tensor.empty() : $T", np.zeros(3, np.float32))
    steps = "{strides = dense<2> : tensor<1xi64>, dilations = dense<1> : tensor<1xi64>}"
    inputs = f"{padded}, {kernel} : {p.type(padded)}, {p.type(kernel)}"
    start = p.full(padded, y.shape, -99)
    p.result(p.op(f"linalg.pooling_ncw_max {steps} ins({inputs}) outs({start} : $T) -> $T", y))
    cotangent, gradient = whole_numbers(*y.shape), np.zeros_like(x)
    for place in np.ndindex(y.shape):
        gradient[x == y[place]] += cotangent[place]
    runner.expect(p, [x, cotangent], [y, gradient], 3, "--vjp", NO_GATHER)


@pytest.mark.parametrize("placement", ["shard(0)", "zigzag(0)"])
def test_a_stencil_of_slices_has_one_exchange(runner, placement):
    p = WindowProgram()
    padded = p.pad(p.argument(whole_numbers(12, 5), placement), [1, 1], [1, 1], 0)
    around = [p.slice(padded, at, [12, 5], [1, 1]) for at in ([0, 1], [2, 1], [1, 0], [1, 1])]
    up, down, left, middle = (p.values[name] for name in around)
    same = ", ".join(["affine_map<(i, j) -> (i, j)>"] * 5)
    text = f"""linalg.generic {{indexing_maps = [{same}],
            iterator_types = ["parallel", "parallel"]}}
            ins({", ".join(around)} : $T, $T, $T, $T) outs({around[0]} : $T) {{
        ^bb0(%up: f32, %down: f32, %left: f32, %middle: f32, %old: f32):
          %i = linalg.index 0 : index
          %whole = arith.index_cast %i : index to i32
          %row = arith.sitofp %whole : i32 to f32
          %a = arith.subf %up, %down : f32
          %b = arith.mulf %left, %middle : f32
          %c = arith.addf %a, %b : f32
          %d = arith.addf %c, %row : f32
          linalg.yield %d : f32
        }} -> $T"""
    value = up - down + left * middle + np.indices((12, 5), np.float32)[0]
    p.result(p.op(text, value), wanted=split(value, placement, 3))
    seams = 2 if placement == "shard(0)" else 4
    assert sent(runner.stats(p, 3, NO_GATHER)) == seams * 2 * 5 * 4


def test_inputs_that_are_cut_and_padded_unlike_each_other(runner):
    p, windows = WindowProgram(), [Window(3, 1, 1)]
    a, b = whole_numbers(2, 17), whole_numbers(2, 17, seed=1)
    first = p.pad_for(p.argument(a, "shard(1, sizes = [2, 9, 6])"), windows)
    second = p.pad_for(p.argument(b, "zigzag(1)"), [Window(3, 2, 0)], fill=1)
    taps, zero = p.argument(np.zeros(3, np.float32)), p.full(first, (2, 17), 0)
    maps = [f"affine_map<(c, i, k) -> ({to})>" for to in ("c, i + k", "c, i + k", "k", "c, i")]
    text = f"""linalg.generic {{indexing_maps = [{", ".join(maps)}],
            iterator_types = ["parallel", "parallel", "reduction"]}}
            ins({p.listed(first, second, taps)}) outs({zero} : $T) {{
        ^bb0(%a: f32, %b: f32, %tap: f32, %sum: f32):
          %term = arith.mulf %a, %b : f32
          %next = arith.addf %sum, %term : f32
          linalg.yield %next : f32
        }} -> $T"""
    ones = np.ones((2, 3), np.float32)
    p.result(p.op(text, convolved(p.values[first] * p.values[second], ones, [Window(3)])))
    runner.check(p, 3, NO_GATHER)
    spread = gradients(p.values[first], ones, [Window(3)], a)[0]
    of_a, of_b = (spread * p.values[second])[:, 1:-1], (spread * p.values[first])[:, 2:]
    wanted = [*p.wanted, of_a + np.float32(0), of_b + np.float32(0), np.zeros(3, np.float32)]
    runner.expect(p, [*p.inputs, a], wanted, 3, "--vjp", NO_GATHER)


@pytest.mark.parametrize(("dtype", "large"), [(np.float32, 2**24), (np.float16, 2**11)])
def test_an_input_gradient_is_narrowed_once(runner, dtype, large):
    p = WindowProgram()
    x, w = p.argument(np.zeros((1, 3), dtype), "shard(1)"), p.argument(np.ones((1, 3), dtype))
    p.result(p.convolve(x, w, [Window(3, 1, 1)]))
    cotangent = np.array([[1, large, 1]], dtype)
    wanted = [*p.wanted, np.array([[large, large + 2, large]], dtype), np.zeros((1, 3), dtype)]
    runner.expect(p, [*p.inputs, cotangent], wanted, 3, "--vjp")


def test_an_infinite_weight_reaches_only_what_it_multiplied(runner):
    p = WindowProgram()
    x = p.argument(np.ones((1, 4), np.float32), "shard(1)")
    p.result(p.convolve(x, p.argument(np.float32([[np.inf, 2]])), [Window(2)]))
    wanted = [*p.wanted, np.float32([[np.inf, np.inf, np.inf, 2]]), np.float32([[3, 3]])]
    runner.expect(p, [*p.inputs, np.ones((1, 3), np.float32)], wanted, 2, "--vjp")


def test_the_example(runner):
    x, taps = whole_numbers(2, 3, 40), whole_numbers(3, 7)
    wanted = np.stack([convolved(sequence, taps, CAUSAL) for sequence in x])
    text = (Path(__file__).parents[2] / "examples/causal_convolution/program.mlir").read_text()
    runner.expect(text, [x, taps], [split(wanted, "zigzag(2)", 2)], 2, NO_GATHER)
