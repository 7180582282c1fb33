"""Gradients through loops, branches and calls of per-rank functions, against finite differences."""

import numpy as np
import pytest
from harness import ROWS, positions
from layouts import sharding
from texts import arrays_of, function_of

STEP = 1e-6


def uniform(*shape):
    return np.random.default_rng(shape).uniform(0.2, 0.9, shape)


def check(runner, function, arguments, body, ranks, **more):
    """The body computes %r, as the function does."""
    inputs = arrays_of(arguments)
    result = function(*inputs)
    cotangent, gradients = uniform(*result.shape) - 0.5, []
    for array in (each for each in inputs if each.dtype.kind == "f"):
        gradients.append(np.zeros_like(array))
        for place in np.ndindex(array.shape):
            middle = array[place]
            sides = []
            for array[place] in (middle + STEP, middle - STEP):
                sides.append(np.vdot(function(*inputs), cotangent))
            array[place], gradients[-1][place] = middle, (sides[0] - sides[1]) / (2 * STEP)

    def close(got, wanted, what):
        np.testing.assert_allclose(got, wanted, 1e-6, 1e-7, err_msg=what)

    text = function_of(arguments, {"r": (result, None)}, body, **more)
    flags = "--vjp", "--no-implicit-gather"
    runner.expect(text, [*inputs, cotangent], [result, *gradients], ranks, *flags, compare=close)


LAYERS = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c6 = arith.constant 6 : index
  %half = arith.constant 0.5 : f64
  %r, %unused, %scale = scf.for %i = %c1 to %c6 step %c2 iter_args(%a = %x, %older = %x, %s = %half)
      -> (!x, !x, f64) {
    %layer = arith.divui %i, %c2 : index
    %weights = tensor.extract_slice %w[%layer, 0, 0] [1, 3, 3] [1, 1, 1] : !w to tensor<3x3xf64>
    %rows = shard.getitem %a[%ids] : !x, !ids -> !x
    %sums = linalg.matmul ins(%rows, %weights : !x, tensor<3x3xf64>) outs(%older : !x) -> !x
    %is_first = arith.cmpi eq, %i, %c1 : index
    %b = scf.if %is_first -> !x {
      %product = arith.mulf %sums, %x : !x
      scf.yield %product : !x
    } else {
      %inner = scf.for %j = %c0 to %c2 step %c1 iter_args(%c = %sums) -> !x {
        %sine = math.sin %c : !x
        scf.yield %sine : !x
      }
      scf.yield %inner : !x
    }
    %factors = tensor.splat %s : !x
    %scaled = arith.mulf %b, %factors : !x
    %corner = tensor.extract %b[%c0, %c0] : !x
    scf.yield %scaled, %a, %corner : !x, !x, f64
  }"""


def test_nested_loops_and_a_branch(runner, ranks):
    def layers(x, w, ids):
        a, older, scale = x, x, 0.5
        for number, weights in enumerate(w):
            sums = a[ids] @ weights + older
            b = np.sin(np.sin(sums)) if number else sums * x
            a, older, scale = b * scale, a, b[0, 0]
        return a

    arguments = {
        "x": (uniform(7, 3), ROWS),
        "w": (uniform(3, 3, 3), None),
        "ids": (positions(7, 7), ROWS),
    }
    check(runner, layers, arguments, LAYERS, ranks)


PART = "tensor<2x6xf64>"
# From %p, a rank's two rows, to %q; and the same for the blocks of all three ranks.
COLLECTIVES = {
    "all_reduce sum": (
        f"%q = shard.all_reduce sum %p on @m[x] : {PART} -> {PART}",
        lambda p: p.sum(0) + 0 * p,
    ),
    "all_reduce max": (
        f"%q = shard.all_reduce max %p on @m[x] : {PART} -> {PART}",
        lambda p: p.max(0) + 0 * p,
    ),
    "broadcast": (
        f"%q = shard.broadcast %p on @m[x] root 1 : {PART} -> {PART}",
        lambda p: p[[1, 1, 1]],
    ),
    "all_gather and reduce_scatter": (
        f"""%all = shard.all_gather %p on @m[x] dim 0 : {PART} -> tensor<6x6xf64>
        %sines = math.sin %all : tensor<6x6xf64>
        %q = shard.reduce_scatter sum %sines on @m[x] dim 0 : tensor<6x6xf64> -> {PART}""",
        lambda p: 3 * np.sin(p),
    ),
    "all_to_all and slice": (
        f"""%columns = shard.all_to_all %p on @m[x] from 0 to 1 : {PART} -> tensor<6x2xf64>
        %all = shard.all_gather %columns on @m[x] dim 1 : tensor<6x2xf64> -> tensor<6x6xf64>
        %q = shard.slice %all on @m[x] dim 0 : tensor<6x6xf64> -> {PART}""",
        lambda p: p,
    ),
    "routed ops": (
        f"""%at = arith.constant dense<[5, 0]> : tensor<2xi64>
        %rows = shard.routed_gather %p[%at] on @m[x] dim 0 rows [2, 2, 2]
            : {PART}, tensor<2xi64> -> {PART}
        %squares = arith.mulf %rows, %p : {PART}
        %q = shard.routed_add %p[%at], %squares on @m[x] dim 0 rows [2, 2, 2] requests [2, 2, 2]
            : {PART}, tensor<2xi64>, {PART} -> {PART}""",
        lambda p: (
            p
            + np.tensordot(np.eye(6)[:, [5, 0]], p.reshape(6, 6)[[5, 0]] * p.sum(0), 1).reshape(
                p.shape
            )
        ),
    ),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_call_of_a_per_rank_function(runner, name):
    steps, on_blocks = COLLECTIVES[name]
    callee = f"""
      func.func private @body(%own: {PART}, %common: {PART}) -> ({PART}, {PART})
          attributes {{shard.per_rank = @m}} {{
        %p = arith.mulf %own, %common : {PART}
        {steps}
        %alike = math.sin %common : {PART}
        return %q, %alike : {PART}, {PART}
      }}"""
    placed = f"[{sharding(ROWS)}, {sharding('replicate')}]"
    body = f"""
      %both:2 = shard.call_per_rank @body(%x, %w) ins {placed} outs {placed} : (!x, !w) -> (!x, !w)
      %r = tensor.concat dim(0) %both#0, %both#1 : (!x, !w) -> !r"""

    def whole(x, w):
        return np.concatenate([*on_blocks(x.reshape(3, 2, 6) * w), np.sin(w)])

    arguments = {"x": (uniform(6, 6), "shard(1)"), "w": (uniform(2, 6), None)}
    check(runner, whole, arguments, body, 3, callees=callee)


def test_a_call_takes_uneven_parts_and_gives_terms(runner, ranks):
    callee = """
      func.func private @sum(%part: tensor<?xf64>) -> tensor<f64> attributes {shard.per_rank = @m} {
        %zero = arith.constant dense<0.0> : tensor<f64>
        %sum = linalg.reduce { arith.addf } ins(%part : tensor<?xf64>)
            outs(%zero : tensor<f64>) dimensions = [0]
        return %sum : tensor<f64>
      }"""
    placed = f"ins [{sharding(ROWS)}] outs [{sharding('partial(sum)')}]"
    x, total = np.arange(7.0), np.array(21.0)
    body = f"%r = shard.call_per_rank @sum(%x) {placed} : (!x) -> !r"
    text = function_of({"x": (x, None)}, {"r": (total, None)}, body, callees=callee)
    runner.expect(text, [x], [total], ranks)
    if ranks == 3:
        message = runner.refuse(text, [x, total], 3, "--vjp", outputs=("out.npy", "gradient.npy"))
        assert "unequal parts of 'tensor<7xf64>'" in message
