"""Routes that are made once, while preparing."""

import numpy as np
import pytest
from control_flow import ControlFlowProgram
from harness import INVARIANT, ROWS, Program, positions, whole_numbers

pytestmark = pytest.mark.each_strategy("planned")


def test_ops_of_many_widths_and_invariant_tables_share_one_plan(runner):
    program = Program()
    index = program.argument(positions(17, 29), ROWS)
    # The later ops need more room than the earlier ones, and those on invariants run only once.
    for dtype, width, marks in [
        ("i1", 1, [INVARIANT]),
        ("f4", 3, []),
        ("f2", 40, [INVARIANT]),
        ("f8", 300, []),
        ("f4", 2, []),
    ]:
        table = program.argument(whole_numbers(17, width).astype(dtype), ROWS, *marks)
        rows = program.gather(table, index)
        program.result(rows)
        program.result(program.add(table, index, rows))
    stats = runner.stats(program, 3, "--repeat", "2")
    assert [rank["collectives"] for rank in stats["ranks"]] == [6] * 3


def test_workspace_follows_the_halo_and_not_the_table(runner):
    def workspace(rows_per_rank, halo, asked=400, width=64):
        program, own = Program(), np.arange(asked)
        first = np.where(own < halo, rows_per_rank + own, own)
        table = program.argument(whole_numbers(2 * rows_per_rank, width), ROWS, "shard.donate")
        index = program.argument(
            np.append(first, (first + rows_per_rank) % (2 * rows_per_rank)), ROWS
        )
        program.result(program.gather(table, index))
        addends = program.argument(whole_numbers(2 * asked, width), ROWS)
        program.result(program.add(table, index, addends))
        return max(rank["workspace_bytes"] for rank in runner.stats(program, 2)["ranks"])

    small = workspace(400, halo=4)
    assert workspace(8000, halo=4) == small
    # A row in flight takes 256 bytes at each end.
    assert 2 * 256 * 390 <= workspace(400, halo=400) - small <= 3 * 256 * 400


def test_an_index_that_must_move_for_an_op_in_a_branch_is_still_invariant(runner):
    p = ControlFlowProgram()
    table = p.argument(whole_numbers(7, 2), "zigzag(0)")
    index, addends = p.argument(positions(7, 5), "root(1)"), p.argument(whole_numbers(5, 2), ROWS)
    bad = p.argument(np.full(5, 99), "root(0)")

    def step(counter, rows):
        def never():
            return p.branch(counter, 9, lambda: p.add(rows, bad, addends), lambda: rows)

        return p.branch(counter, 1, lambda: p.add(rows, index, addends), never)

    p.result(p.loop(table, 3, step))
    runner.check(p, 3)
