"""What people type on a cut table under `intercept`, beside PyTorch on the whole one."""

from contextlib import nullcontext

import pytest
import shardroute.torch as sr
import torch
import torch.nn.functional as F
from layouts import Assembly, On, numbers, rank, ranks, whole_of
from torch.distributed.tensor import Replicate, Shard
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

ROWS, WIDTH, COUNT = 301, 4, 10

READS = """
    table[5]
    table[-1, 2]
    table[7:200:3]
    table[..., None, 1][ids]
    table[[4, 300, -2]]
    table[ids, columns]
    table[ids[:, None], columns]
    table[None, ids, 1:]
    table[ids].T[:, columns]
    table[mask]
    table[table > 6]
    table.narrow(0, -20, 11)
    table.take(ids * 3)
    table.gather(0, each)
    table.gather(0, ids[:, None].expand(-1, 4))
    table.take_along_dim(each, 0)
    table.cumsum(axis=0)
    table.split([100, 201])[1]
    table.sort(dim=0, stable=True, descending=True).values
    table[:, 0].argsort(stable=True)
    (table + ramp).topk(3, 0).values
    (table + ramp).topk(3, 0, largest=False).indices
    torch.cat([table, rows])
    F.embedding(each, table, padding_idx=int(first))
    F.embedding_bag(each, table, mode="max")
    F.embedding_bag(each, table, mode="sum", per_sample_weights=rows)
    table.index_copy(0, distinct, rows)
    table.index_fill(0, ids, 3)
    table.index_reduce(0, ids, rows, "amin", include_self=False)
    table.scatter(0, distinct[:, None].expand(-1, 4), rows)
    table.scatter(0, each, 2.5)
    table.scatter_reduce(0, each, rows, "amax")
    table.scatter_reduce(0, each, rows, "mean")
    table.index_put((ids, columns), rows[:, 0], accumulate=True)
"""
WRITES = """
    table[5] = 0
    table[5] += 1
    table[5].zero_()
    table[5][1] = 3
    table[ids.max()].zero_()
    table[2:200][7:9].mul_(3)
    F.relu(table[2:200], inplace=True)
    view = table[0:4]; table[1] = 7; view[0] = 1
    view = table[5]; table.mul_(2); table[6] = view
    table.diagonal(1).fill_(2)
    table[10:20] = rows
    table[3:300:50, 1] = 7
    table[distinct] = rows
    table[distinct] *= rows
    table[distinct, 1:3] = rows[:, :2]
    table[ids, columns] = -1
    table[mask] = 2
    table[[0, 300]] = torch.ones(4)
    table.index_add_(0, ids, rows, alpha=3)
    table.scatter_add_(0, each, rows)
    table.index_reduce_(0, ids, rows, "amax")
    table.cumsum_(0)
"""


def lines_of(text):
    return [line.strip() for line in text.strip().splitlines()]


def operands():
    distinct = torch.randperm(ROWS)[:COUNT]
    return {
        "table": numbers(ROWS, WIDTH),
        "rows": numbers(COUNT, WIDTH),
        "ramp": torch.arange(ROWS)[:, None] / 512,
        "distinct": distinct,
        "ids": distinct[torch.randint(4, (COUNT,))],
        "columns": torch.randint(WIDTH, (COUNT,)),
        "each": distinct[torch.randint(COUNT, (COUNT, WIDTH))],
        "mask": torch.arange(ROWS) % 41 == 0,
    }


def function_of(code, names):
    body = (
        f"table = table.clone(); {code}; return table"
        if code in lines_of(WRITES)
        else f"return {code}"
    )
    scope = {"torch": torch, "F": F, "first": int(names["each"][0, 0])}
    exec(f"def spelled({', '.join(names)}): {body}", scope)
    return scope["spelled"]


def check(mesh, code, wrap=lambda function: function, learns=True, watch=Assembly):
    wholes = operands()
    function = function_of(code, wholes)
    parts = {name: On(mesh, *[Shard(0)] * mesh.ndim).cut(each) for name, each in wholes.items()}
    for name in ("table", "rows"):
        wholes[name].requires_grad_(learns), parts[name].requires_grad_(learns)
    wanted, before = function(**wholes), sr.traffic()
    with sr.intercept(), watch() as assembly:
        found = wrap(function)(*parts.values())
        if wanted.requires_grad:
            wanted.square().sum().backward()
            found.square().sum().backward()
    assert sr.traffic() != before or code == "table[mask] = 2"
    assert assembly is None or assembly.most <= COUNT * WIDTH
    assert_close(whole_of(found), wanted)
    for name in ("table", "rows"):
        if wholes[name].grad is not None:
            assert_close(whole_of(parts[name].grad), wholes[name].grad)


@pytest.mark.parametrize("code", lines_of(READS) + lines_of(WRITES))
def test_with_gradients(mesh, code):
    check(mesh, code)


@pytest.mark.parametrize("code", lines_of(WRITES))
def test_in_place_without_gradients(mesh, code):
    check(mesh, code, learns=False, watch=nullcontext)


@pytest.mark.parametrize(
    "code", ["table[distinct] *= rows", 'table.scatter_reduce(0, each, rows, "amax")']
)
def test_under_checkpointing_and_autocast(mesh, code):
    def wrap(function):
        cast = torch.autocast(mesh.device_type)(function)
        return lambda *tensors: checkpoint(cast, *tensors, use_reentrant=False)

    check(mesh, code, wrap, watch=nullcontext)


def test_a_write_in_place_stays_in_its_memory(mesh):
    table = On(mesh, Shard(0)).cut(numbers(ROWS, 256))
    block, token = table.to_local(), On(mesh, Replicate()).cut(torch.ones(256))
    with sr.intercept():
        table[0] = token
        before = sr.traffic()
        table[ROWS - 1] = token
    assert table.to_local().data_ptr() == block.data_ptr()
    assert sr.traffic().bytes_sent - before.bytes_sent < 4 * 1024
    assert table.full_tensor()[[0, -1]].sum() == 512


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
def test_aliases_of_a_slice_stay_in_step_with_the_table(mesh, mode):
    def change(table):
        view = table[2:6]
        table[1].data.zero_(), table[7:9].detach()[:, 0].fill_(9)
        torch._foreach_mul_([table[3], table[0]], 2.0)
        table[5] = 4
        table.chunk(2)[1].neg_()
        return view

    with mode():
        table = On(mesh, Shard(0)).cut((whole := numbers(9, 2)).clone())
        with sr.intercept():
            assert_close(change(table).full_tensor(), change(whole))
        assert_close(table.full_tensor(), whole)


@pytest.mark.parametrize("bad", [99, -(2**63)])
def test_a_bad_position_leaves_the_table_as_it_was(mesh, bad):
    table, block = On(mesh, Shard(0)).cut(torch.zeros(7)), torch.zeros(2)
    own = torch.tensor([1, bad if rank() == 0 else 0])
    with sr.intercept(), pytest.raises(IndexError, match="out of range"):
        table[own] = 1
        sr.check()
    for ids, ignore in ((own, None), (own.clamp(min=-99).int(), 0)):
        with pytest.raises(IndexError, match="out of range"):
            sr.index_add_(block, 0, ids, torch.ones(2), ignore=ignore)
            sr.check()
    assert not table.to_local().any() and not block.any()


def test_each_rank_writes_at_its_own_positions(mesh):
    table, own = On(mesh, Shard(0)).cut(torch.zeros(9, 2)), torch.tensor([8, *range(rank())])
    with sr.intercept():
        table[own] = torch.full((len(own), 2), rank() + 1.0)
    last = [ranks()] * (ranks() - 1)
    assert table.full_tensor()[:, 0].tolist() == [*last, *[0] * (8 - len(last)), ranks()]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("table.put(ids, rows[:, 0])", "put"),
        ("table.masked_scatter(table > 9, rows)", "masked_scatter"),
        ("table.index_reduce(0, ids, rows, 'prod')", "prod"),
        ("F.embedding(ids, table, max_norm=1)", "max_norm"),
    ],
)
def test_what_is_not_served_is_refused_by_name(mesh, code, name):
    with pytest.raises(NotImplementedError, match=name):
        check(mesh, code)


def test_a_write_into_a_ranks_own_row_reaches_the_table(mesh):
    whole = torch.arange(4.0 * ranks()).reshape(-1, 2)
    table, own = On(mesh, Shard(0)).cut(whole), torch.tensor(2 * (ranks() - 1 - rank()))
    with sr.intercept():
        table[own].zero_()
        table[own][1:].add_(3)
        table[own] += 1
        assert type(table[own] * 2) is torch.Tensor
    whole[::2] = torch.tensor([1.0, 4.0])
    assert torch.equal(table.full_tensor(), whole)
