"""Unsigned integers, 8-bit floats and complex numbers, whose bits are only copied."""

import numpy as np
import pytest
from harness import ROWS, Program, assert_same_bits, positions
from indexing import IndexingProgram


def any_bits(dtype, *shape, seed=0):
    """With NaNs of all kinds, which arithmetic would change."""
    size = np.dtype(dtype).itemsize
    noise = np.random.default_rng(seed).integers(256, size=(*shape, size), dtype=np.uint8)
    return noise.view(dtype).reshape(shape)


@pytest.mark.each_cheap_strategy
def test_rows_keep_their_bits(runner):
    p = IndexingProgram()
    index = p.argument(positions(10, 14), ROWS)
    for dtype in ("u1", "u8", "V1", "c8", "c16"):
        table = p.argument(any_bits(dtype, 10, 3), ROWS)
        p.result(p.gather(table, index))
        updates = p.argument(any_bits(dtype, 14, 3, seed=1), ROWS)
        text = f"shard.index_put set {table}[{index}], {updates}"
        written = p.values[table].copy()
        written[p.values[index]] = p.values[updates]
        p.result(p.op(f"{text} : $T, {p.type(index)}, {p.type(updates)}", written))
    runner.check(p, 3)


def test_elements_move_between_placements(runner):
    p = IndexingProgram()
    index = p.argument(positions(7, 5, 4), "shard(1)")
    for dtype, placement in (("u2", "zigzag(0)"), ("u4", "root(1)"), ("c16", "hashed(0)")):
        table = p.argument(any_bits(dtype, 7, 4), placement)
        p.result(p.redistribute(table, "shard(1)"))
        picked = np.take_along_axis(p.values[table], p.values[index], 0)
        types = f"{p.type(table)}, {p.type(index)} -> $T"
        p.result(p.op(f"shard.take_along {table}[{index}] dim 0 : {types}", picked))
    runner.check(p, 3)


def test_unsigned_sums_wrap(runner):
    p = Program()
    table, rows = (p.argument(any_bits("u1", count, 3), ROWS) for count in (4, 30))
    p.result(p.add(table, p.argument(positions(4, 30), ROWS), rows))
    runner.check(p, 3)


@pytest.mark.parametrize(("name", "exponent_bits"), [("f8E4M3FN", 4), ("f8E5M2", 5)])
def test_a_quantized_table_is_widened_after_it_has_travelled(runner, name, exponent_bits):
    text = f"""shard.mesh @m [x = ?]
    #rows = #shard.sharding<@m, [shard(0)]>
    func.func @main(%table: tensor<256x{name}> {{shard.sharding = #rows}},
                    %ids: tensor<256xi64> {{shard.sharding = #rows}}) -> tensor<256xf32> {{
      %rows = shard.getitem %table[%ids] : tensor<256x{name}>, tensor<256xi64> -> tensor<256x{name}>
      %wide = arith.extf %rows : tensor<256x{name}> to tensor<256xf32>
      return %wide : tensor<256xf32>
    }}"""
    ids, steps = np.arange(256)[::-1], 2 ** (7 - exponent_bits)
    exponent, fraction = np.divmod(ids & 127, steps)
    wanted = ((exponent > 0) + fraction / steps) * 2.0 ** (exponent.clip(1) + 1 - 64 // steps)
    if name == "f8E5M2":
        wanted[exponent == 31] = np.where(fraction[exponent == 31], np.nan, np.inf)
    else:
        wanted[ids & 127 == 127] = np.nan
    wanted = np.float32(np.where(ids < 128, wanted, -wanted))

    def compare(got, wanted, what):
        assert_same_bits(*(np.where(np.isnan(x), np.nan, x) for x in (got, wanted)), what)

    table = np.arange(256, dtype=np.uint8).view("V1")
    runner.expect(text, [table, ids], [wanted], 3, "--check", compare=compare)


def test_files_in_another_order_give_the_same(runner):
    p = Program()
    numbers = any_bits("c16", 5, 3)
    swapped = np.asfortranarray(numbers.byteswap().view(">c16"))
    p.result(p.argument(numbers, ROWS, given=swapped))
    p.result(p.argument(np.uint8([0, 255]), ROWS, given=np.int64([0, 255])))
    runner.check(p, 2)
    message = runner.refuse(p, [numbers, np.int64([0, -1])], 2, outputs=("out.npy", "more.npy"))
    assert "holds -1" in message and "ui8" in message


def test_a_maximum_of_complex_numbers_is_refused(runner):
    p = Program()
    table, index = p.argument(any_bits("c8", 4), ROWS), p.argument(positions(4, 4), ROWS)
    text = f"shard.index_put max {table}[{index}], {table} : $T, {p.type(index)}, $T"
    p.result(p.op(text, p.values[table]))
    assert "takes the max of 'complex<f32>'" in runner.refuse(p, p.inputs, 2)
