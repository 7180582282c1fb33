"""index_select, getitem and index_add against PyTorch on whole tensors."""

import pytest
import shardroute.torch as sr
import torch
from layouts import Blocks, On, compare, numbers, ragged, rank, ranks
from shardroute import Options
from torch.distributed.tensor import Partial, Replicate, Shard


@pytest.mark.parametrize(
    ("table", "index", "result"),
    [
        (Shard(0), Shard(0), Shard(0)),
        (Shard(0), Shard(1), Shard(1)),
        (Shard(0), Replicate(), Replicate()),
        (Shard(1), Replicate(), Shard(2)),
        (Shard(1), Shard(0), Shard(0)),
        (Replicate(), Shard(0), Shard(0)),
        (Partial(), Shard(0), Shard(0)),
    ],
    ids=str,
)
def test_getitem_on_dtensors(mesh, table, index, result):
    arguments = [
        (numbers(10, 4), On(mesh, table)),
        (torch.randint(-10, 10, (7, 2)), On(mesh, index)),
    ]
    compare(sr.getitem, lambda t, i: t[i], arguments, On(mesh, result))


def test_getitem_by_a_scalar(mesh):
    table, index = (numbers(5, 3), On(mesh, Shard(0))), torch.tensor(-2)
    compare(
        sr.getitem,
        lambda t, i: t[i],
        [table, (index, On(mesh, Replicate()))],
        On(mesh, Replicate()),
    )
    own = sr.getitem(table[1].cut(table[0]), torch.tensor(rank()))
    torch.testing.assert_close(own, table[0][rank()])


@pytest.mark.parametrize("strategy", ["auto", "padded", "bucketed", "all_gather"])
def test_index_select_on_an_inner_dimension(mesh, strategy):
    arguments = [
        (numbers(2, 9, 3), On(mesh, Shard(1))),
        (torch.randint(9, (8,), dtype=torch.int32), On(mesh, Shard(0))),
    ]
    compare(
        lambda t, i: sr.index_select(t, -2, i, options=Options(strategy=strategy)),
        lambda t, i: t.index_select(1, i),
        arguments,
        On(mesh, Shard(1)),
    )


@pytest.mark.parametrize("stated", [False, True])
def test_local_tensors_of_any_sizes(stated):
    sizes, counts = ragged(11), ragged(14)[::-1]
    keywords = {"sizes": sizes, "index_sizes": counts} if stated else {}
    arguments = [(numbers(3, 11), Blocks(sizes, 1)), (torch.randint(11, (14, 2)), Blocks(counts))]
    compare(
        lambda t, i: sr.getitem(t, i, dim=1, **keywords),
        lambda t, i: t[:, i],
        arguments,
        Blocks(counts, 1),
    )


@pytest.mark.parametrize("table", [Shard(0), Shard(1), Replicate()], ids=str)
def test_a_dtensor_table_answers_each_ranks_own_index(mesh, table):
    counts = ragged(9)
    arguments = [(numbers(10, 4), On(mesh, table)), (torch.randint(10, (9,)), Blocks(counts))]
    compare(sr.getitem, lambda t, i: t[i], arguments, Blocks(counts))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int8, torch.bool], ids=str)
def test_element_types(dtype):
    sizes = ragged(8)
    arguments = [(numbers(8, 3, dtype=dtype), Blocks(sizes)), (torch.randperm(8), Blocks(sizes))]
    compare(sr.getitem, lambda t, i: t[i], arguments, Blocks(sizes))


def test_ignored_positions_gather_zeros():
    sizes = ragged(8)
    index = torch.tensor([3, -100, 7, 0, -100, 3, 1, -100])
    compare(
        lambda t, i: sr.index_select(t, 0, i, ignore=-100),
        lambda t, i: t[i.clamp(min=0)] * (i >= 0)[:, None],
        [(numbers(8, 3), Blocks(sizes)), (index, Blocks(sizes))],
        Blocks(sizes),
    )


@pytest.mark.parametrize(
    ("table", "index", "source"),
    [
        (Shard(0), Shard(0), Shard(0)),
        (Shard(0), Replicate(), Replicate()),
        (Replicate(), Shard(0), Shard(1)),
        (Partial(), Replicate(), Partial()),
    ],
    ids=str,
)
def test_index_add_on_dtensors(mesh, table, index, source):
    arguments = [
        (numbers(10, 4), On(mesh, table)),
        (torch.randint(10, (13,)), On(mesh, index)),
        (numbers(13, 4), On(mesh, source)),
    ]
    compare(
        lambda t, i, s: sr.index_add(t, 0, i, s),
        lambda t, i, s: t.index_add(0, i, s),
        arguments,
        On(mesh, table),
    )


@pytest.mark.parametrize("frozen", [(), (0,), (2,)])
def test_index_add_on_local_tensors(frozen):
    sizes, counts = ragged(10), ragged(13)[::-1]
    arguments = [
        (numbers(2, 10), Blocks(sizes, 1)),
        (torch.randint(10, (13, 3)), Blocks(counts)),
        (numbers(2, 13, 3), Blocks(counts, 1)),
    ]
    compare(
        lambda t, i, s: sr.index_add(t, 1, i, s),
        lambda t, i, s: t.index_add(1, i.flatten(), s.flatten(1)),
        arguments,
        Blocks(sizes, 1),
        frozen,
    )


def test_a_planned_index_is_a_copy_that_serves_every_op(mesh):
    rows = On(mesh, Shard(0))
    index = torch.randint(10, (7, 3))
    given = rows.cut(index.clone())
    planned = sr.plan(given)
    given.zero_()
    for _ in range(2):
        compare(
            lambda t: sr.getitem(t, planned), lambda t: t[index], [(numbers(10, 2), rows)], rows
        )
    compare(
        lambda t, s: sr.index_add(t, 0, planned, s, options=Options(strategy="planned")),
        lambda t, s: t.index_add(0, index.flatten(), s.flatten()),
        [(numbers(10), rows), (numbers(7, 3), rows)],
        rows,
    )


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t.t().contiguous().t(),
        lambda t: t.repeat_interleave(2, 1)[:, ::2],
        lambda t: torch.cat([t, t])[len(t) :],
        lambda t: torch._neg_view(-t),
    ],
    ids=["transposed", "strided", "offset", "negated"],
)
def test_views_are_read_as_they_mean(view):
    layout = Blocks([4] * ranks())
    arguments = [(numbers(4 * ranks(), 3), layout), (torch.randint(4, (4 * ranks(), 2)), layout)]
    compare(
        lambda t, i: sr.getitem(view(t), view(i)).transpose(1, 2),
        lambda t, i: t[i].transpose(1, 2),
        arguments,
        layout,
    )
