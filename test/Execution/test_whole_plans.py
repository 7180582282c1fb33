"""Plans that take several ops together, combined and overlapped collectives, and the totals."""

import json
import re

import numpy as np
import pytest
from compute import ComputeProgram
from harness import ROWS, brain, whole_numbers, widened
from layouts import split
from texts import function_of, run

COLUMNS = "shard(1)"


def small(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(np.float32)


def most(stats, key):
    return max(rank[key] for rank in stats["ranks"])


def test_products_are_added_before_one_all_reduce(runner):
    p = ComputeProgram()
    terms = [
        p.matmul(
            p.argument(small(96, 48, seed=n), COLUMNS), p.argument(small(48, 48, seed=n), ROWS)
        )
        for n in range(3)
    ]
    p.result(p.combine("add", p.combine("add", terms[0], terms[1]), terms[2]), "replicate")
    stats = runner.stats(p, 3)
    assert (most(stats, "collectives"), most(stats, "bytes_sent")) == (1, 96 * 48 * 4 * 4 // 3)


def test_attention_over_a_cut_sequence_goes_by_heads(runner):
    p = ComputeProgram()
    q, k, v = (p.argument(small(48, 3, 4, seed=n), ROWS) for n in range(3))
    scores = p.unary("math.absf", p.contract("shd,thd->hst", q, k))
    p.result(p.contract("hst,thd->shd", scores, v), ROWS)
    stats = runner.stats(p, 3)
    # The three on the way in are combined.
    assert (most(stats, "collectives"), most(stats, "bytes_sent")) == (2, 4 * 16 * 2 * 4 * 4)


@pytest.mark.parametrize("order", ["", ", order = [1, 0]"])
def test_a_reshape_keeps_the_cuts_of_two_axes(runner, order):
    p = ComputeProgram((2, 2))
    flat, nested = (
        f"shard(1), shard(1){order}",
        "shard(2), shard(1)" if order else "shard(1), shard(2)",
    )
    p.result(p.reshape(p.argument(whole_numbers(3, 12), flat), (3, 2, 6)), nested)
    p.result(p.reshape(p.argument(whole_numbers(3, 2, 6), nested), (3, 12)), flat)
    assert most(runner.stats(p, 4, "--no-implicit-gather"), "bytes_sent") == 0


MOVES = [
    ("partial(sum)", "replicate"),
    ("partial(max)", COLUMNS),
    (COLUMNS, "replicate"),
    (COLUMNS, ROWS),
]


def moves_of(p, source, target, shapes):
    for shape in shapes:
        whole = whole_numbers(*shape)
        p.result(
            p.argument(
                whole, source, given=split(whole, source, 3) if "partial" in source else None
            ),
            target,
        )


def test_independent_collectives_of_one_kind_are_one(runner):
    p = ComputeProgram()
    for source, target in MOVES:
        moves_of(p, source, target, [(3, 6), (6, 3, 2), (9, 9)])
    stats = runner.stats(p, 3)
    assert most(stats, "collectives") == len(MOVES)


def test_the_totals_are_what_a_call_sends(runner):
    p = ComputeProgram()
    for number, (source, target) in enumerate(
        [*MOVES, (ROWS, "zigzag(0)"), (ROWS, "shard(0, sizes = [1, 0, 10])")]
    ):
        moves_of(p, source, target, [(11, 7 + number)])
    done = runner.check(p, 3, "--explain", "--stats=stats.json")
    first = json.loads((runner.folder / "stats.json").read_text())["ranks"][0]
    totals = done.stdout[done.stdout.index("totals of") :].splitlines()
    assert f"{first['bytes_sent']} bytes sent in {first['collectives']} collectives" in totals[0]
    assert f"{first['workspace_bytes']} of them workspace" in totals[0]
    costliest = [
        int(re.fullmatch(r"  p.mlir:\d+: \w+ of .*: (\d+) bytes", line)[1]) for line in totals[1:4]
    ]
    assert costliest == sorted(costliest, reverse=True)


@pytest.mark.parametrize(("source", "target"), MOVES)
def test_a_collective_travels_beside_a_product(runner, source, target):
    """What travels is a slice, and so lies in a copy that must outlast the product."""
    p, whole = ComputeProgram(), whole_numbers(6, 6, 8)
    square = p.argument(small(64, 64))
    x = p.argument(whole, source, given=split(whole, source, 3) if "partial" in source else None)
    product = p.matmul(p.unary("math.absf", p.matmul(square, square)), square)
    p.result(p.redistribute(p.slice(x, (0, 0, 1), (6, 6, 3), (1, 1, 2)), target), target)
    p.result(product)
    runner.check(p, 3)


def test_a_workspace_limit_steers_the_plan(runner):
    p = ComputeProgram()
    a, b = p.argument(small(300, 8)), p.argument(small(8, 300))
    p.result(p.matmul(p.unary("math.absf", p.matmul(a, b)), a), "replicate")
    free = runner.stats(p, 3)
    assert most(free, "bytes_sent") == 0
    limit = most(free, "workspace_bytes") // 2
    assert most(runner.stats(p, 3, "--workspace-limit", limit), "workspace_bytes") <= limit


def test_a_product_of_halves_is_summed_in_f32(runner):
    a, b = whole_numbers(40, 300), whole_numbers(300, 24, seed=1)
    body = """%zero = arith.constant dense<0.0> : !r
              %r = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !r) -> !r"""
    arguments = {"a": (brain(a), ROWS), "b": (brain(b), None)}
    run(runner, arguments, {"r": (brain(widened(brain(a)) @ b), None)}, body, 3)


@pytest.mark.parametrize("layout", ["nhwc_hwcf", "nchw_fchw"])
def test_a_dense_convolution_and_its_gradients_in_tiles(runner, layout):
    x, w = small(2, 66, 38, 24), small(3, 3, 24, 8)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    y = np.einsum("nhwcij,ijcf->nhwf", windows, w, optimize=True)
    g, of_x = small(*y.shape), np.zeros_like(x)
    for i, j in np.ndindex(3, 3):
        of_x[:, i : i + 64, j : j + 36] += g @ w[i, j].T
    of_w = np.einsum("nhwcij,nhwf->ijcf", windows, g, optimize=True)
    if layout == "nchw_fchw":
        x, y, g, of_x = (
            np.ascontiguousarray(each.transpose(0, 3, 1, 2)) for each in (x, y, g, of_x)
        )
        w, of_w = (np.ascontiguousarray(each.transpose(3, 2, 0, 1)) for each in (w, of_w))
    body = f"""%zero = arith.constant dense<0.0> : !r
               %r = linalg.conv_2d_{layout} ins(%x, %w : !x, !w) outs(%zero : !r) -> !r"""
    text = function_of(
        {"x": (x, f"shard({layout.index('h')})"), "w": (w, None)}, {"r": (y, None)}, body
    )
    runner.expect(
        text, [x, w, g], [y, of_x, of_w], 2, "--vjp", compare=np.testing.assert_array_equal
    )
