"""Reads and writes at positions from data, as producers of MLIR write them."""

import numpy as np
import pytest
from harness import ROWS, positions, whole_numbers
from layouts import PerRank
from texts import arrays_of, function_of, generic, run

STRICT = "--no-implicit-gather"
TABLE = whole_numbers(9, 5, 4)
IDS, OTHERS = positions(9, 7).astype(np.int32), positions(4, 7)
ALONG = positions(5, 9, 3)
CAST = "%p = arith.index_cast %a_ : i32 to index\n"
BOTH = CAST + "%q = arith.index_cast %b_ : i64 to index\n"
ONE, TWO = {"a": ("i", "i32")}, {"a": ("i", "i32"), "b": ("i", "i64")}

# The loops, the inputs, the steps to the position, the position, and the result.
READS = {
    "rows": ("ijk", ONE, CAST, "%p, %j, %k", TABLE[IDS]),
    "rows, transposed": ("kij", ONE, CAST, "%p, %j, %k", TABLE[IDS].transpose(2, 0, 1)),
    "the last dimension": ("jki", TWO, BOTH, "%j, %k, %q", TABLE[:, :, OTHERS]),
    "two that lie apart": ("ij", TWO, BOTH, "%p, %j, %q", TABLE[IDS, :, OTHERS]),
    "part of a row": (
        "ij",
        ONE,
        CAST + "%n = arith.constant 3 : index\n",
        "%p, %n, %j",
        TABLE[IDS, 3, :2],
    ),
    "along a dimension": (
        "ijk",
        {"c": ("i, j", "i64")},
        "%p = arith.index_cast %c_ : i64 to index\n",
        "%i, %p, %k",
        np.take_along_axis(TABLE, ALONG[..., None], 1),
    ),
    "an index that is read too": (
        "ijk",
        {},
        "%id = tensor.extract %a[%i] : !a\n%p = arith.index_cast %id : i32 to index\n",
        "%p, %j, %k",
        TABLE[IDS],
    ),
    "a flip": (
        "ijk",
        {},
        "%n = arith.constant 8 : index\n%p = arith.subi %n, %i : index\n",
        "%p, %j, %k",
        TABLE[::-1],
    ),
    "a repeat": (
        "ijk",
        {},
        "%n = arith.constant 2 : index\n%p = arith.divui %i, %n : index\n",
        "%p, %j, %k",
        TABLE.repeat(2, 0),
    ),
    "a shift": (
        "ijk",
        {},
        "%n = arith.constant 2 : index\n%p = arith.addi %i, %n : index\n",
        "%p, %j, %k",
        TABLE[2:],
    ),
}


def read_program(name, ids=IDS):
    loops, inputs, steps, position, wanted = READS[name]
    arguments = {"t": (TABLE, ROWS), "a": (ids, ROWS), "b": (OTHERS, ROWS), "c": (ALONG, ROWS)}
    body = f"{steps}%v = tensor.extract %t[{position}] : !t"
    return arguments, {"r": (wanted, None)}, generic(loops, inputs, (", ".join(loops), "f32"), body)


@pytest.mark.parametrize("name", READS)
def test_a_read_in_a_body_is_routed(runner, name):
    run(runner, *read_program(name), 3, STRICT)


@pytest.mark.parametrize("bad", [-1, 9])
def test_a_bad_position_fails_the_call(runner, bad):
    arguments, results, body = read_program("rows", np.int32([0, 1, 2, 3, 4, bad, 5]))
    message = runner.refuse(function_of(arguments, results, body), arrays_of(arguments), 3)
    assert f"position {bad} is out of range" in message


def test_a_read_in_a_sum_has_a_gradient(runner):
    arguments, ones = {"t": (TABLE, ROWS), "a": (IDS, ROWS)}, np.ones((5, 4), np.float32)
    steps = CAST + "%e = tensor.extract %t[%p, %j, %k] : !t\n%v = arith.addf %out, %e : f32"
    body = generic("ijk", ONE, ("j, k", "f32"), steps, start="0.0")
    text = function_of(arguments, {"r": (ones, None)}, body)
    counts = np.bincount(IDS, minlength=9).astype(np.float32)[:, None, None] * ones
    runner.expect(text, [TABLE, IDS, ones], [TABLE[IDS].sum(0), counts], 3, "--vjp", STRICT)


OFFSETS = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = tensor.extract %at[%c0] : !at
  %second = tensor.extract %at[%c1] : !at
  %p = arith.index_cast %first : i64 to index
  %q = arith.index_cast %second : i64 to index
"""
SLICES = """
  %box = tensor.extract_slice %t[%p, 1, %q] [3, 1, 2] [2, 1, 1] : !t to !box
  %rows = tensor.insert_slice %new into %t[%p, 0, 0] [2, 5, 4] [1, 1, 1] : !new into !t
  %part = tensor.insert_slice %box into %t[%q, 2, %q] [3, 1, 2] [1, 1, 1] : !box into !t
  %element = tensor.extract %t[%p, %q, %c1] : !t
  %moved = tensor.insert %element into %t[%q, %c0, %p] : !t
"""


def slices_program(p, q):
    new, box = whole_numbers(2, 5, 4, seed=1), TABLE[3:8:2, 1, 2:4]
    rows, part, moved = TABLE.copy(), TABLE.copy(), TABLE.copy()
    rows[3:5], part[2:5, 2, 2:4], moved[2, 0, 3] = new, box, TABLE[3, 2, 1]
    results = {"box": box, "rows": rows, "part": part, "moved": moved}
    arguments = {"t": (TABLE, ROWS), "new": (new, None), "at": (np.int64([p, q]), None)}
    return arguments, {name: (each, None) for name, each in results.items()}, OFFSETS + SLICES


def test_slices_and_elements_at_offsets_from_data(runner, ranks):
    run(runner, *slices_program(3, 2), ranks, STRICT)


def test_the_same_in_a_per_rank_function(runner):
    arguments, results, body = slices_program(3, 2)
    text = function_of({name: (pair[0], None) for name, pair in arguments.items()}, results, body)
    text = text.replace(") {\n", ") attributes {shard.per_rank = @m} {\n", 1)
    inputs, wanted = (
        [PerRank([each] * 2) for each in arrays_of(named)] for named in (arguments, results)
    )
    runner.expect(text, inputs, wanted, 2)


def test_a_slice_that_ends_past_its_tensor_fails_the_call(runner):
    arguments, results, body = slices_program(3, 3)
    text, outputs = function_of(arguments, results, body), [f"out{n}.npy" for n in range(4)]
    message = runner.refuse(text, arrays_of(arguments), 3, outputs=outputs)
    assert "position 4 is out of range" in message
