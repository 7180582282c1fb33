"""Pictures from Python. What they show is tested through shard-run, which draws the same."""

import re
from pathlib import Path

import numpy as np
import pytest
import shardroute
from shardroute import Options, Program, Whole

PROJECT = Path(__file__).parents[2]
GATHER = Program.load(PROJECT / "examples/gather.mlir")
TABLE, INDEX = np.ones((10, 4), np.float32), np.array([9, 8, 5, 0, 1, 2, 9, 0])


def compiled(world, strategy="direct", **arguments):
    shapes = [Whole(TABLE.shape), Whole(INDEX.shape)]
    return shardroute.compile(
        world, GATHER, shapes, options=Options(strategy=strategy), **arguments
    )


def parts(executable):
    return executable.distribute(0, TABLE), executable.distribute(1, INDEX)


def bold_lines(picture):
    return re.findall(r'"bold">([^<]*)', picture.svg)


def cells(picture):
    found = re.findall(r"<rect[^>]*><title>rank (\d) to rank (\d): (\d+) bytes", picture.svg)
    return [tuple(map(int, cell)) for cell in found]


def test_draws_what_shard_run_does(tmp_path):
    picture = shardroute.draw(GATHER, TABLE, INDEX, ranks=3, options=Options(strategy="bucketed"))
    picture.save(tmp_path / "p.svg")
    wanted = (PROJECT / "docs/gather.svg").read_text()
    assert picture.svg == picture._repr_svg_() == (tmp_path / "p.svg").read_text() == wanted


def test_an_executable_is_drawn_without_its_peers():
    executable = shardroute.run_on_threads(3, lambda world: compiled(world, gradients=True))[1]
    picture = executable.draw()
    assert "[8:10, 0:4] on rank 2" in picture.svg
    assert {"argument 1", "cotangent of result 0", "gradient of argument 0"} <= set(
        bold_lines(picture)
    )


def test_traffic_is_that_of_the_block_on_every_rank():
    def draw_rank(world):
        inputs = parts(compiled(world))
        with world.draw_traffic() as picture:
            plan = compiled(world).prepare()
            for _ in range(3):
                plan.run(*inputs)
            with pytest.raises(ValueError, match="drawn when its `with` block ends"):
                picture.save("never.svg")
        plan.run(*inputs)
        return picture

    first, *others = shardroute.run_on_threads(3, draw_rank)
    assert [other.svg for other in others] == [first.svg] * 2
    assert bold_lines(first) == ["Traffic between ranks", "peer_take, 3 times"]
    assert cells(first) == [(0, 1, 3 * 16), (0, 2, 16), (1, 0, 16), (2, 0, 2 * 16)]


def test_a_block_that_fails_or_nests_leaves_the_world_usable():
    def draw_rank(world):
        executable = compiled(world, "bucketed")
        plan, (table, index) = executable.prepare(), parts(executable)
        with pytest.raises(IndexError), world.draw_traffic():
            plan.run(table, index + 10)
        with world.draw_traffic() as picture:
            with pytest.raises(ValueError, match="cannot nest"), world.draw_traffic():
                pass
            plan.run(table, index)
        return bold_lines(picture)[1:]

    assert shardroute.run_on_threads(2, draw_rank) == [["ask", "fetch", "total, sum of 2"]] * 2


def test_ranks_that_record_different_calls_are_told():
    def draw_rank(world):
        executable = compiled(world)
        plan, inputs = executable.prepare(), parts(executable)
        if world.rank == 1:
            plan.run(*inputs)
        with pytest.raises(ValueError) as raised, world.draw_traffic():
            if world.rank == 0:
                plan.run(*inputs)
        return str(raised.value)

    wanted = "rank 0 has recorded 1 exchange and rank 1 has 0, but all must record the same calls"
    assert shardroute.run_on_threads(2, draw_rank, timeout=30) == [wanted] * 2
