"""Programs long enough that bufferization sees their buffers in pieces."""

import numpy as np
from control_flow import ControlFlowProgram
from harness import ROWS, whole_numbers


def layers(p, table, index, count):
    """Gives each layer's table."""
    made, ones = [table], p.argument(np.ones((5, 2), np.float32), ROWS)
    for _ in range(count):
        rows = p.combine("min", p.gather(made[-1], index), ones)
        made.append(p.add(made[-1], index, p.combine("max", rows, p.unary("arith.negf", ones))))
    return made


def test_tables_within_a_long_chain_of_updates_are_kept(runner):
    p = ControlFlowProgram()
    table = p.argument(whole_numbers(7, 2), ROWS, "shard.donate")
    made = layers(p, table, p.argument([6, 0, 3, 3, 1], ROWS), 70)
    for number in (70, 64, 33, 32, 31, 0):
        p.result(made[number])
    runner.check(p, 3, "--repeat=1")


def test_a_long_chain_updates_a_donated_table_in_place(runner):
    p = ControlFlowProgram()
    table = p.argument(whole_numbers(100_000, 2), ROWS, "shard.donate")
    p.result(layers(p, table, p.argument([6, 0, 99_999, 3, 3], ROWS), 70)[-1])
    stats = runner.stats(p, 3)
    assert max(rank["workspace_bytes"] for rank in stats["ranks"]) < 100_000


def test_a_long_chain_within_a_loop(runner):
    p = ControlFlowProgram()
    index = p.argument([6, 0, 3, 3, 1], ROWS)
    ones = p.argument(np.ones((5, 2), np.float32), ROWS)

    def body(_, table):
        for _ in range(130):
            table = p.add(table, index, ones)
        return table

    p.result(p.loop(start := p.argument(whole_numbers(7, 2), ROWS), 3, body))
    p.result(start)
    runner.check(p, 3)
