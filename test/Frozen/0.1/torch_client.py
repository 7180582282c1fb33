"""Uses each name and each keyword of `shardroute.torch`. It is for pytest on two torchrun ranks."""

import logging
import pickle

import pytest
import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import Shard, init_device_mesh
from torch.testing import assert_close

TABLE = torch.arange(12.0).reshape(6, 2)
OPTIONS = shardroute.Options(strategy="bucketed")


@pytest.fixture(scope="module")
def group():
    alone = not dist.is_initialized()
    if alone:
        dist.init_process_group("gloo")
    assert dist.get_world_size() == 2
    sr.configure(timeout=120.0, share_memory=True, max_plans=64)
    yield dist.group.WORLD
    sr.check()
    if alone:
        dist.destroy_process_group()


def mine(tensor, sizes=None):
    return tensor.split(sizes or len(tensor) // 2)[dist.get_rank()]


def test_the_world(group):
    world = sr.world(group=group, device="cpu")
    assert isinstance(world, shardroute.World)
    assert (world.rank, world.size) == (dist.get_rank(), 2)
    assert sr.world(group, "cpu").size == 2


def test_dtensors(group, caplog):
    mesh, whole_ids = init_device_mesh("cpu", (2,)), torch.tensor([5, 0, -1, 2])
    table = sr.distribute(tensor=TABLE, mesh=mesh, placements=[Shard(0)], src=1).requires_grad_()
    ids = sr.distribute(whole_ids, mesh, [Shard(0)])
    with caplog.at_level(logging.INFO, "shardroute"), sr.intercept(enabled=True):
        rows = table[ids]
    assert dist.get_rank() > 0 or "shardroute" in {record.name for record in caplog.records}
    assert rows.placements == (Shard(0),)
    assert_close(rows.to_local(), mine(TABLE[whole_ids]))
    sr.getitem(table, ids).sum().backward()
    assert_close(table.grad.to_local()[:, 0], mine(torch.tensor([1.0, 0, 1, 0, 0, 2])))


def test_local_lookups(group):
    block = sr.distribute(TABLE, group=group, dim=0, sizes=[3, 3], zigzag=False)
    assert_close(block, mine(TABLE))
    ids, rows = mine(torch.tensor([5, 1, 1, 2])), mine(TABLE[[5, 1, 1, 2]])
    rows = rows * (ids != 2)[:, None]

    found = sr.getitem(
        input=block,
        index=ids,
        dim=0,
        ignore=2,
        group=group,
        sizes=[3, 3],
        index_sizes=[2, 2],
        options=OPTIONS,
    )
    assert_close(found, rows)
    found = sr.index_select(
        input=block,
        dim=0,
        index=ids,
        ignore=2,
        group=group,
        sizes=[3, 3],
        index_sizes=[2, 2],
        options=OPTIONS,
    )
    assert_close(found, rows)
    found = sr.index_add(
        input=block,
        dim=0,
        index=ids,
        source=rows,
        ignore=2,
        group=group,
        sizes=[3, 3],
        index_sizes=[2, 2],
        options=OPTIONS,
    )
    assert_close(found, mine(TABLE * torch.tensor([1, 3, 1, 1, 1, 2])[:, None]))
    assert_close(sr.index_add(block, 0, ids, rows, ignore=2, options=OPTIONS), found)
    with pytest.raises(IndexError):
        sr.index_select(block, 0, ids + 6, ignore=2, options=OPTIONS)


def test_a_planned_index(group):
    ids = mine(torch.tensor([5, 1, 1, 2]))
    stored = pickle.dumps(sr.plan(index=ids))
    assert b"shardroute.torch._" not in stored
    planned = pickle.loads(stored)
    assert isinstance(planned, sr.PlannedIndex)
    assert planned.shape == (2,)
    assert_close(sr.getitem(mine(TABLE), planned), TABLE[ids])


def test_bags(group):
    ids, offsets = mine(torch.tensor([5, 1, 2, 0, 4, 4])), torch.tensor([0, 1, 3])
    scales = torch.tensor([1.0, 2.0, 3.0])
    found = sr.embedding_bag(
        input=ids,
        weight=mine(TABLE),
        offsets=offsets,
        mode="sum",
        per_sample_weights=scales,
        include_last_offset=True,
        ignore=2,
        group=group,
        sizes=[3, 3],
        index_sizes=[3, 3],
        options=OPTIONS,
    )
    terms = TABLE[ids] * (scales * (ids != 2))[:, None]
    assert_close(found, torch.stack([terms[0], terms[1] + terms[2]]))
    found = sr.embedding_bag(ids[None], mine(TABLE), None, lengths=torch.tensor([2]))
    assert_close(found, TABLE[ids[:2]].mean(0, keepdim=True))


def test_the_jagged_exchange(group):
    lengths, values = torch.tensor([[1], [2]]), mine(torch.tensor([1, 2, 3, 4, 5, 6]))
    offsets, ids, weights = sr.jagged_all_to_all(
        lengths=lengths,
        values=values,
        features=[1, 1],
        weights=values.float(),
        capacity=2,
        rows=[7, 7],
        group=group,
    )
    rank = dist.get_rank()
    assert offsets.tolist() == [[0, 1, 2], [0, 2, 4]][rank]
    assert ids.tolist() == [[1, 4, -1, -1], [2, 3, 5, 6]][rank]
    assert_close(weights, ids.clamp(min=0).float())
    again = sr.jagged_all_to_all(
        lengths, values, [1, 1], weights=values.float(), capacity=2, rows=[7, 7]
    )
    assert_close(again, (offsets, ids, weights))


def test_the_convolution(group):
    whole = torch.arange(16.0).reshape(1, 2, 8)
    weight, bias = torch.tensor([[[1.0, -2.0]], [[3.0, 4.0]]]), torch.tensor([5.0, 6.0])
    positions = [[0, 1, 6, 7], [2, 3, 4, 5]][dist.get_rank()]
    found = sr.causal_conv1d(
        input=whole[..., positions],
        weight=weight,
        bias=bias,
        zigzag=True,
        dilation=2,
        groups=2,
        group=group,
        length=8,
        options=OPTIONS,
    )
    wanted = F.conv1d(F.pad(whole, (2, 0)), weight, bias, dilation=2, groups=2)
    assert_close(found, wanted[..., positions])
    keywords = {"zigzag": True, "dilation": 2, "groups": 2, "length": 8, "options": OPTIONS}
    assert_close(sr.causal_conv1d(whole[..., positions], weight, bias, **keywords), found)
