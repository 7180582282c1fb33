"""What a call moves and holds."""

import numpy as np
import pytest
from harness import ROWS, Program, whole_numbers

RANKS, ASKED, ROW_BYTES, SLOT_BYTES = 4, 50, 32, 4


def lookup(rows, *marks):
    program = Program()
    table = program.argument(whole_numbers(rows, ROW_BYTES // 4), ROWS)
    index = program.argument(np.arange(RANKS * ASKED) * 17 % rows, ROWS, *marks)
    return program, table, index


@pytest.mark.parametrize(
    ("marks", "with_adjoint", "collectives", "bytes_per_request"),
    [
        ((), False, 2, SLOT_BYTES + ROW_BYTES),
        ((), True, 3, SLOT_BYTES + 2 * ROW_BYTES),
        (("shard.invariant",), False, 1, ROW_BYTES),
    ],
)
def test_padded(runner, marks, with_adjoint, collectives, bytes_per_request):
    program, table, index = lookup(4000, *marks)
    rows = program.gather(table, index)
    program.result(program.add(table, index, rows) if with_adjoint else rows)
    for rank in runner.stats(program, RANKS, "--strategy", "padded")["ranks"]:
        assert rank["collectives"] == collectives
        assert rank["bytes_sent"] == (RANKS - 1) * ASKED * bytes_per_request


def test_no_rank_holds_the_table_for_a_gather_or_its_gradient(runner):
    rows = 100_000
    program, table, index = lookup(rows)
    gathered = program.gather(table, index)
    sums = program.op("arith.constant dense<0.0> : $T", np.zeros_like(program.values[table]))
    for _ in range(2):
        sums = program.add(sums, index, gathered)
    program.result(sums, ROWS)
    for rank in runner.stats(program, RANKS)["ranks"]:
        assert rank["workspace_bytes"] < rows * ROW_BYTES / RANKS / 2


def test_a_redistribution_sends_only_what_a_rank_lacks(runner):
    program = Program()
    table = program.argument(whole_numbers(10, 8), "shard(0, sizes = [4, 4, 2])")
    detour = program.redistribute(table, "replicate")
    program.result(program.redistribute(detour, "shard(0, sizes = [3, 5, 2])"))
    assert [rank["bytes_sent"] for rank in runner.stats(program, 3)["ranks"]] == [ROW_BYTES, 0, 0]
