"""The kinds of tables that people have, and indices of any shapes."""

import pytest
import shardroute.torch as sr
import torch
from layouts import On, numbers, rank, ranks
from torch import nn
from torch.distributed._functional_collectives import all_reduce
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Shard, init_device_mesh
from torch.testing import assert_close


@pytest.fixture(scope="module")
def grid(device):
    return init_device_mesh(device, (2, ranks() // 2), mesh_dim_names=("data", "model"))


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.uint64, torch.float8_e4m3fn, torch.float8_e5m2, torch.complex128]
)
def test_bits_are_copied(dtype):
    bits, ids = torch.randint(256, (2 * ranks(), 32), dtype=torch.uint8), torch.tensor([rank(), -1])
    block = bits.view(dtype).chunk(ranks())[rank()]
    assert torch.equal(sr.getitem(block, ids).view(torch.uint8), bits[ids])


def test_a_pending_mean(mesh):
    whole, ids = numbers(6, 2), torch.tensor([rank(), 5])
    table = DTensor.from_local(whole + 2 * rank(), mesh, [Partial("avg")])
    assert_close(sr.getitem(table, ids), whole[ids] + ranks() - 1)


def test_the_result_of_a_functional_collective(mesh):
    table = all_reduce(torch.ones(2, 3), "sum", mesh)
    assert sr.getitem(table, torch.tensor([2 * ranks() - 1])).tolist() == [[ranks()] * 3]


def test_a_weight_under_fully_shard_over_tensor_parallelism(grid):
    whole, layer, ids = numbers(13, 3), nn.Linear(3, 13, bias=False), torch.arange(rank(), 13)
    layer.weight = nn.Parameter(On(grid["model"], Shard(0)).cut(whole[:12]))
    weight = fully_shard(layer, mesh=grid["data"]).weight
    rows = sr.getitem(weight, ids[:-1])
    rows.sum().backward()
    assert_close(rows, whole[ids[:-1]])
    assert weight.grad.placements == weight.placements
    assert weight.grad.full_tensor()[:, 0].tolist() == [min(n + 1, ranks()) for n in range(12)]


def test_ranks_of_a_grid_bring_indices_of_any_shapes(grid):
    whole = numbers(11, 4)
    ids = torch.arange(rank() * 6).view([(0,), (2, 3), (12,), (3, 2, 3)][rank() % 4]) % 11
    assert_close(sr.getitem(On(grid, Shard(0), Shard(1)).cut(whole), ids), whole[ids])
