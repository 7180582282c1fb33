"""What a call moves and holds."""

import numpy as np
import pytest
from harness import ROWS, Program, whole_numbers

RANKS, ASKED, ROW_BYTES, SLOT_BYTES = 4, 50, 32, 4
WHOLE_BUCKETS = [("cuda", "bucketed"), ("cuda", "all_gather")]


def lookup(rows, *marks):
    program = Program()
    table = program.argument(whole_numbers(rows, ROW_BYTES // 4), ROWS)
    index = program.argument(np.arange(RANKS * ASKED) * 17 % rows, ROWS, *marks)
    return program, table, index


def traffic(runner, program):
    return [(rank["collectives"], rank["bytes_sent"]) for rank in runner.stats(program, 2)["ranks"]]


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


@pytest.mark.each_strategy("direct", "planned", "bucketed", "all_gather")
def test_a_gather_and_its_adjoint_move_only_what_they_must(runner, strategy):
    # Each of two ranks asks for 2 rows of its own, 3 of its peer's once, and another 4 times.
    program, owned, half = Program(), 20, np.array([0, 0, 21, 22, 23, 30, 30, 30, 30])
    table = program.argument(whole_numbers(2 * owned, ROW_BYTES // 4), ROWS)
    index = program.argument(np.append(half, (half + owned) % (2 * owned)), ROWS)
    rows = program.gather(table, index)

    # NCCL moves whole buckets. A subtotal is in f64, so it takes the room of two rows.
    requests, units = (9, 9) if (runner.backend, strategy) in WHOLE_BUCKETS else (4, 3 + 2)
    asks, pushes = requests * SLOT_BYTES, units * ROW_BYTES
    gather, adjoint = {
        "direct": ((1, 7 * ROW_BYTES), (1, 7 * (ROW_BYTES + 2 * SLOT_BYTES))),
        "planned": ((1, requests * ROW_BYTES), (1, pushes)),
        "bucketed": ((2, asks + requests * ROW_BYTES), (1, pushes)),
        "all_gather": ((1, owned * ROW_BYTES), (2, asks + pushes)),
    }[strategy]
    if (runner.backend, strategy) == ("cuda", "direct"):
        gather, adjoint = (1, requests * (ROW_BYTES + 8)), (1, 7 * 8 + pushes)
    program.result(rows)
    assert traffic(runner, program) == [gather] * 2
    program.result(program.add(table, index, rows))
    assert traffic(runner, program) == [tuple(np.add(gather, adjoint))] * 2


@pytest.mark.each_strategy("planned")
def test_a_subtotal_travels_in_the_accumulators_type(runner):
    program = Program()
    index = program.argument([2, 3, 3, 3, 0, 1, 1, 1], ROWS)
    for dtype in ("f2", "f4", "f8", "i1"):
        table = program.argument(np.zeros((4, 5), dtype), ROWS)
        program.result(program.add(table, index, program.argument(np.ones((8, 5), dtype), ROWS)))
    for rank in runner.stats(program, 2, "--accumulator", "f32")["ranks"]:
        assert rank["bytes_sent"] == 5 * ((2 + 4) + (4 + 4) + (8 + 8) + (1 + 1))


@pytest.mark.each_strategy("padded", "bucketed")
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
