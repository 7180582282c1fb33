"""An argmax over a cut dimension gives what its body gives in one pass, however it is written."""

import json

import numpy as np
import pytest
from texts import function_of

# From the element %a at %k, and the best so far %b at %at, to the next best %v at %p.
TAKE = "%p = arith.select %wins, %k, %at : i32\n"
CHOOSE = TAKE + "%v = arith.select %wins, %a, %b : f32\n"
BODIES = {
    "a NaN ends the search": (
        "%wins = arith.cmpf ogt, %a, %b : f32\n%v = arith.maximumf %a, %b : f32\n" + TAKE,
        lambda a, b: (np.maximum(a, b) if a or b else a + b, a > b),
    ),
    "a NaN is skipped": (
        "%wins = arith.cmpf ogt, %a, %b : f32\n" + CHOOSE,
        lambda a, b: (a if a > b else b, a > b),
    ),
    "the last of the least": (
        "%wins = arith.cmpf ole, %a, %b : f32\n" + CHOOSE,
        lambda a, b: (a if a <= b else b, a <= b),
    ),
    "the first NaN wins": (
        "%beats = arith.cmpf ugt, %a, %b : f32\n%open = arith.cmpf ord, %b, %b : f32\n"
        "%wins = arith.andi %beats, %open : i1\n" + CHOOSE,
        lambda a, b: (a, True) if b == b and not a <= b else (b, False),
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_ties_zeros_and_nans(runner, name):
    (steps, step), rng = BODIES[name], np.random.default_rng(0)
    numbers = np.float32([0, -0.0, 0, -0.0, -1, 1, -np.inf, np.inf, np.nan])
    x = rng.choice(numbers, (200, 1)) * np.ones(700, np.float32)
    x[:, rng.integers(700, size=6)] = rng.choice(numbers, (200, 6))
    best, at = rng.choice(numbers, 200), np.full(200, -1, np.int32)
    arguments = {"x": (x, "shard(1)"), "first": (best.copy(), None), "none": (at.copy(), None)}
    for line, row in enumerate(x.tolist()):
        so_far = float(best[line])
        for place, element in enumerate(row):
            so_far, wins = step(element, so_far)
            at[line] = place if wins else at[line]
        best[line] = so_far
    body = f"""
      %best, %place = linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps =
          [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}}
          ins(%x : !x) outs(%first, %none : !first, !none) {{
      ^bb0(%a: f32, %b: f32, %at: i32):
        %j = linalg.index 1 : index
        %k = arith.index_cast %j : index to i32
        {steps}
        linalg.yield %v, %p : f32, i32
      }} -> (!first, !none)"""

    def same(got, wanted, what):
        np.testing.assert_array_equal(got, wanted, what)
        assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()

    text = function_of(arguments, {"best": (best, None), "place": (at, None)}, body)
    inputs = [array for array, _ in arguments.values()]
    runner.expect(text, inputs, [best, at], 3, "--stats=stats.json", compare=same)
    ranks = json.loads((runner.folder / "stats.json").read_text())["ranks"]
    assert max(rank["bytes_sent"] for rank in ranks) < 200 * 32
