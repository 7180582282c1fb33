"""Meshes of several axes: redistribution, index ops, collectives and files."""

import numpy as np
import pytest
from harness import INVARIANT, PerRank, Program, positions, split, whole_numbers
from layouts import elements_lacked, sharding

GRID, CUBE = (2, 3), (2, 2, 2)
ON_GRID = [
    "replicate, replicate",
    "replicate, shard(1)",
    "shard(1), shard(0)",
    "shard(0), shard(0)",
    "shard(0), shard(0), order = [1, 0]",
    "shard(0), shard(0, sizes = [1, 0, 6]), order = [1, 0]",
    "zigzag(0), zigzag(1)",
    "zigzag(0), shard(0)",
    "root(1), root(1)",
    "shard(0), root(2)",
]
ON_CUBE = [
    "shard(0), shard(1), shard(0), order = [2, 1, 0]",
    "zigzag(1), replicate, shard(1)",
    "root(1), shard(0, sizes = [6, 1]), zigzag(0)",
    "shard(1), root(0), replicate",
]


def placed(program, array, at, *marks):
    return program.argument(array, at, *marks, given=split(array, at, program.mesh))


def returned(program, name, at):
    program.result(name, at, split(program.values[name], at, program.mesh))


def traffic(runner, program, *flags):
    """The most collectives of any rank, and the bytes of all."""
    ranks = runner.stats(program, program.mesh, *flags)["ranks"]
    return max(rank["collectives"] for rank in ranks), sum(rank["bytes_sent"] for rank in ranks)


@pytest.mark.parametrize(("mesh", "shardings"), [(GRID, ON_GRID), (CUBE, ON_CUBE)])
def test_any_redistribution_sends_only_what_ranks_lack(runner, mesh, shardings):
    # No pair can send less than is lacked, so the total speaks for each.
    program, array, lacked = Program(mesh), whole_numbers(7, 5), []
    for source in shardings:
        for target in shardings:
            returned(program, placed(program, array, source), target)
            lacked.append(elements_lacked(array.shape, source, target, mesh))
    collectives, sent = traffic(runner, program)
    assert sent == array.itemsize * sum(lacked)
    assert collectives <= np.count_nonzero(lacked)


def test_from_terms_on_some_axes_or_all(runner):
    program, array = Program(GRID), whole_numbers(7, 5)
    for source in (
        "partial(sum), partial(sum)",
        "partial(max), zigzag(0)",
        "root(1), partial(min)",
    ):
        for target in ON_GRID[::2]:
            returned(program, placed(program, array, source), target)
    runner.check(program, GRID)


def test_whole_files_serve_every_sharding(runner):
    pending = ["partial(sum), partial(sum)", "shard(1), partial(sum)", "partial(max), root(2)"]
    program, shardings = Program(GRID), [*pending, *ON_GRID]
    array = whole_numbers(7, 5)
    array[0, 0] = -0.0
    for source, target in zip(shardings, [*shardings[1:], shardings[0]], strict=True):
        program.result(program.argument(array, source), target)
    runner.check(program, GRID)


def test_scalars_and_empty_tensors_may_be_absent(runner):
    program = Program(GRID)
    for array in (np.array(2.5), np.array(True), np.zeros((0, 3), np.int8)):
        value = placed(program, array, "root(1), root(2)")
        for target in ("root(1), root(2)", "root(1), replicate", "replicate, root(0)"):
            returned(program, value, target)
    assert traffic(runner, program, "--capture-graphs") == (4, (2 + 2) * (8 + 1))


def test_redistributing_assembles_no_tensor(runner):
    program, array = Program(GRID), whole_numbers(120, 120)
    returned(program, placed(program, array, "zigzag(0), shard(1)"), "shard(1), zigzag(0)")
    for rank in runner.stats(program, GRID)["ranks"]:
        assert rank["workspace_bytes"] <= 2 * array.nbytes / 6 + 1024


def test_replicas_in_files_must_agree_within_their_group(runner):
    program, at = Program(GRID), "replicate, shard(0)"
    program.result(placed(program, whole_numbers(7), at))
    program.inputs[0][4] = program.inputs[0][4] + 1
    assert "ranks 1 and 4 hold different tensors" in runner.refuse(program, program.inputs, GRID)


@pytest.mark.each_strategy
def test_index_ops(runner):
    program, table = Program(GRID), whole_numbers(11, 4)
    index, addends = positions(11, 7, 2, negative=True), whole_numbers(7, 2, 4)
    for table_at, index_at in [
        ("shard(0), shard(0)", "shard(0), shard(0)"),
        ("shard(0), shard(0), order = [1, 0]", "shard(0), replicate"),
        ("replicate, shard(0, sizes = [4, 0, 7])", "shard(0), shard(1)"),
        ("shard(0), replicate", "replicate, shard(0)"),
        ("shard(0), shard(1)", "zigzag(0), replicate"),
        ("zigzag(0), zigzag(0)", "root(1), shard(0)"),
        ("root(1), shard(0)", "root(1), shard(0)"),
        ("partial(sum), shard(0)", "replicate, shard(0)"),
    ]:
        source, asked = placed(program, table, table_at), placed(program, index, index_at)
        program.result(program.gather(source, asked))
        program.result(program.add(source, asked, placed(program, addends, index_at), wrap=True))
    runner.check(program, GRID, "--capture-graphs")


@pytest.mark.each_strategy("planned")
def test_zigzag_within_blocks_of_given_sizes(runner):
    program, table = Program(GRID), whole_numbers(13, 2)
    source = placed(program, table, "zigzag(0), shard(0, sizes = [4, 0, 9]), order = [1, 0]")
    for index in (np.arange(-13, 13, dtype=np.int32).reshape(13, 2), np.array(5)):
        asked = placed(program, index, "shard(0), replicate" if index.ndim else "root(1), root(0)")
        for ignore in (None, 4, -3, 99):
            program.result(program.gather(source, asked, ignore=ignore))
    runner.check(program, GRID)


@pytest.mark.each_strategy("planned")
def test_an_index_that_is_absent_or_empty_asks_for_nothing(runner):
    program, table = Program((2, 2)), whole_numbers(5, 3)
    for table_at, index_at in [
        ("root(1), replicate", "root(1), replicate"),
        ("root(1), shard(0)", "root(1), replicate"),
        ("shard(0), replicate", "root(1), root(0)"),
    ]:
        for index in (np.array(4), np.zeros(0, np.int64)):
            source, asked = placed(program, table, table_at), placed(program, index, index_at)
            rows = program.gather(source, asked)
            program.result(rows)
            program.result(program.add(source, asked, rows))
    runner.check(program, 4)


@pytest.mark.each_strategy("padded", "planned")
def test_rows_stay_within_their_group(runner, strategy):
    # Each rank asks its peer along x for 2 different rows, of which it holds 3 columns.
    mesh = (2, 2)
    program = Program(mesh)
    table = placed(program, whole_numbers(40, 6), "shard(0), shard(1)")
    index = placed(program, np.array([21, 22, 1, 2]), "shard(0), replicate", INVARIANT)
    returned(program, program.gather(table, index), "shard(0), shard(1)")
    assert traffic(runner, program) == (1, 4 * 2 * 3 * 4)


@pytest.mark.each_cheap_strategy
def test_a_bad_position_in_one_group_fails_all(runner):
    program = Program((2, 2))
    table = program.argument(whole_numbers(13, 3), "replicate, zigzag(0)")
    program.result(program.gather(table, program.argument([0, 1, 2, 13], "shard(0), shard(0)")))
    message = runner.refuse(program, program.inputs, 4)
    assert "rank 3: p.mlir:3:7: position 13 is out of range for extent 13" in message


@pytest.mark.each_strategy("bucketed")
def test_a_capacity_factor_counts_the_ranks_of_a_group(runner):
    program = Program((2, 2))
    table = program.argument(whole_numbers(40), "replicate, shard(0)")
    index = np.concatenate([np.zeros(30, int), np.arange(10) % 8])
    program.result(program.gather(table, program.argument(index, "shard(0), shard(0)")))
    message = runner.refuse(program, program.inputs, 4, "--capacity-factor", 1)
    assert "8 rows, but had 5; this op needs a capacity factor of 1.6" in message
    assert runner.stats(program, 4, "--capacity-factor", 1.6)["capacity_factor_needed"] == 1.6


def per_rank(*ops):
    matrix = "tensor<?x?xf32>"
    body = "\n".join(f"%r{n} = shard.{op} : {matrix} -> {matrix}" for n, op in enumerate(ops))
    types = ", ".join([matrix] * len(ops))
    return f"""shard.mesh @m [x = 2, y = ?]
        func.func @main(%a: {matrix}) -> ({types}) attributes {{shard.per_rank = @m}} {{
          {body}
          return {", ".join(f"%r{n}" for n in range(len(ops)))} : {types}
        }}"""


def test_collectives_work_within_groups_whose_shapes_differ(runner):
    # The two groups along y have 2 and 3 rows.
    array, at = whole_numbers(5, 6), "shard(0, sizes = [2, 3]), shard(1)"
    parts = split(array, at, GRID)
    groups = [np.stack(parts[:3]), np.stack(parts[3:])]
    target = "zigzag(1), shard(0)"
    cases = {
        "all_gather %a on @m[y] dim 1": [np.hstack(group) for group in groups for _ in group],
        "all_reduce max %a on @m[y]": [group.max(0) for group in groups for _ in group],
        "reduce_scatter sum %a on @m[y] dim 0": [
            part for group in groups for part in split(group.sum(0), "shard(0)", 3)
        ],
        "broadcast %a on @m[y] root 2": [group[2] for group in groups for _ in group],
        "scatter %a on @m[y] root 1 dim 0 sizes [0, 2, 0, 1, 0, 2]": [
            *split(parts[1], "shard(0, sizes = [0, 2, 0])", 3),
            *split(parts[4], "shard(0, sizes = [1, 0, 2])", 3),
        ],
        "gather %a on @m[x] root 1 dim 0 sizes [2, 3]": [array[:0, :2]] * 3 + np.hsplit(array, 3),
        "all_gather %a on @m[y, x] dim 0 sizes [2, 3, 2, 3, 2, 3]": [np.vstack(np.hsplit(array, 3))]
        * 6,
        f"reshard %a from {sharding(at)} to {sharding(target)} shape [5, 6]": split(
            array, target, GRID
        ),
    }
    runner.expect(per_rank(*cases), [parts], list(map(PerRank, cases.values())), GRID)


def test_a_group_that_does_not_fit_together_fails_the_world(runner):
    parts = PerRank(whole_numbers(rows, 4) for rows in (1, 2, 1, 3))
    message = runner.refuse(per_rank("all_reduce sum %a on @m[x]"), [parts], 4)
    assert "ranks 1 and 3 would not issue the same collectives" in message
