"""Meshes of several axes, and worlds of some ranks, on four processes."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist
from layouts import Blocks, On, compare, numbers, rank
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard

R, S0, S1 = Replicate(), Shard(0), Shard(1)


@pytest.fixture(scope="module")
def grid():
    return init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "model"))


def lookup(table, index, result, count=7, ours=sr.getitem):
    arguments = [(numbers(9, 5), table), (torch.randint(9, (count,)), index)]
    compare(ours, lambda t, i: t[i], arguments, result)


@pytest.mark.parametrize(
    ("table", "index", "result"),
    [
        ((S0, S0), (S0, S0), (S0, S0)),
        ((R, S0), (S0, R), (S0, R)),
        ((S0, S1), (S0, R), (S0, S1)),
        ((S1, S1), (S0, R), (S0, S1)),
        ((Partial(), S0), (R, S0), (R, S0)),
    ],
    ids=str,
)
def test_two_axes(grid, table, index, result):
    lookup(On(grid, *table), On(grid, *index), On(grid, *result))


def test_each_ranks_own_index_on_two_axes(grid):
    lookup(On(grid, R, S0), Blocks([3] * 4), Blocks([3] * 4), count=12)


def test_one_axis_of_a_mesh(grid):
    layout = On(grid["data"], S0)
    lookup(layout, layout, layout)


def test_a_mesh_whose_ranks_are_not_in_order():
    layout = On(DeviceMesh("cpu", [[0, 2], [1, 3]]), S0, S0)
    lookup(layout, layout, layout)
    part = sr.distribute(torch.arange(8) * rank(), layout.mesh, src=1)
    layout.check(part, torch.arange(8) * 2)


def test_a_group_that_leaves_ranks_out():
    group = dist.new_group([1, 3])
    if rank() not in (1, 3):
        with pytest.raises(TypeError, match="that this rank is a member of"):
            sr.getitem(torch.zeros(1), torch.tensor([0]), group=group)
        return
    table, index = Blocks([2, 7], group=group), Blocks([6, 1], group=group)
    lookup(table, index, index, ours=lambda t, i: sr.getitem(t, i, group=group))


def test_a_program_of_ones_own_runs_in_the_same_world(grid):
    program = shardroute.Program("""
        shard.mesh @m [data = 2, model = 2]
        func.func @main(%a: tensor<1xi64>) -> tensor<1xi64> attributes {shard.per_rank = @m} {
          %sum = shard.all_reduce sum %a on @m[model] : tensor<1xi64> -> tensor<1xi64>
          return %sum : tensor<1xi64>
        }""")
    plan, total = shardroute.compile(sr.world(grid), program, [(1,)]).prepare(), torch.tensor([0])
    plan.run(torch.tensor([rank()]), out=[total])
    assert total == (1 if rank() < 2 else 5)


def test_a_mesh_whose_ranks_descend_is_refused():
    table = On(DeviceMesh("cpu", [[1, 0], [2, 3]]), S0, S0).cut(torch.ones(8))
    with pytest.raises(ValueError, match=r"ranks \[\[1, 0\], \[2, 3\]\], but they must ascend"):
        sr.getitem(table, torch.tensor([0]))


def test_equal_meshes_with_groups_of_their_own_have_worlds_of_their_own():
    meshes = [DeviceMesh.from_group(dist.new_group(), "cpu") for _ in range(2)]
    tables = [On(mesh, S0).cut(torch.full((8,), n)) for n, mesh in enumerate(meshes)]

    def look(number):
        time.sleep(0.2 * (number != rank() % 2))
        return sr.getitem(tables[number], torch.arange(8)).unique().tolist()

    for table in tables:
        sr.getitem(table, torch.arange(8))
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(look, range(2))) == [[0], [1]]
