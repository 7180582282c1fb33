"""embedding_bag against PyTorch's on whole tensors."""

import pytest
import shardroute.torch as sr
import torch
import torch.nn.functional as F
from layouts import Blocks, On, compare, numbers, ragged, rank, ranks
from torch.distributed.tensor import Replicate, Shard


def distinct(rows, width):
    """Without ties, whose gradient PyTorch gives to one row and we share out."""
    return torch.randperm(rows * width).view(rows, width).float()


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_bag_in_each_row(mesh, mode):
    rows = On(mesh, Shard(0))
    compare(
        lambda i, t: sr.embedding_bag(i, t, mode=mode),
        lambda i, t: F.embedding_bag(i, t, mode=mode),
        [(torch.randint(10, (7, 4)), rows), (distinct(10, 3), rows)],
        rows,
    )


def test_a_table_cut_by_columns(mesh):
    arguments = [
        (torch.randint(10, (5, 4)), On(mesh, Replicate())),
        (numbers(10, 5), On(mesh, Shard(1))),
    ]
    compare(sr.embedding_bag, F.embedding_bag, arguments, On(mesh, Shard(1)))


def test_local_bags_with_lengths_and_weights():
    bags = Blocks(ragged(9))
    lengths = torch.randint(5, (9,), dtype=torch.int32)
    counts = torch.arange(4) < lengths[:, None]
    arguments = [
        (torch.randint(10, (9, 4)).where(counts, 999), bags),
        (numbers(10, 3), Blocks(ragged(10)[::-1])),
        (lengths, bags),
        (numbers(9, 4), bags),
    ]
    compare(
        lambda i, t, n, w: sr.embedding_bag(i, t, lengths=n, mode="sum", per_sample_weights=w),
        lambda i, t, n, w: F.embedding_bag(
            i * counts, t, mode="sum", per_sample_weights=w * counts
        ),
        arguments,
        bags,
    )


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("cut", [Shard(0), Replicate()], ids=str)
def test_offsets_on_dtensors(mesh, last, cut):
    arguments = [
        (torch.randint(10, (12,)), On(mesh, Shard(0))),
        (numbers(10, 3), On(mesh, Shard(0))),
        (torch.tensor([0, 3, 3, 4, 9] + [12] * last), On(mesh, cut)),
    ]
    compare(
        lambda *tensors: sr.embedding_bag(*tensors, include_last_offset=last),
        lambda *tensors: F.embedding_bag(*tensors, include_last_offset=last),
        arguments,
        On(mesh, cut),
    )


@pytest.mark.parametrize(("mode", "last"), [("mean", False), ("max", True), ("sum", True)])
def test_each_ranks_own_offsets(mesh, mode, last):
    lengths = torch.tensor([3, 0, 1, 5, 2, 0, 4, 1])
    bags = Blocks(ragged(8))
    entries = Blocks([int(each.sum()) for each in lengths.split(bags.sizes)])
    weights = [(numbers(16), entries)] * (mode == "sum")

    def starts(lengths):
        return F.pad(lengths.cumsum(0), (1, 0))

    def ours(ids, table, *weights):
        offsets = starts(bags.cut(lengths))
        if last:
            ids, weights = (
                F.pad(ids, (0, rank()), value=-7),
                [F.pad(w, (0, rank())) for w in weights],
            )
        return sr.embedding_bag(
            ids,
            table,
            offsets if last else offsets[:-1],
            mode=mode,
            include_last_offset=last,
            per_sample_weights=next(iter(weights), None),
            ignore=2,
        )

    def theirs(ids, table, weights=None):
        offsets = starts(lengths)[:-1]
        return F.embedding_bag(
            ids, table, offsets, mode=mode, per_sample_weights=weights, padding_idx=2
        )

    table = On(mesh, Shard(0)) if last else Blocks(ragged(10))
    ids = torch.cat([torch.tensor([2]), torch.randint(10, (15,))])
    compare(ours, theirs, [(ids, entries), (distinct(10, 3), table), *weights], bags)


def test_planned_ids():
    ids, layout = torch.randint(4 * ranks(), (2 * ranks(), 3)), Blocks([2] * ranks())
    table = [(numbers(4 * ranks(), 3), Blocks([4] * ranks()))]
    planned, flat = sr.plan(layout.cut(ids)), sr.plan(layout.cut(ids).flatten())
    for ours in (
        lambda t: sr.embedding_bag(planned, t),
        lambda t: sr.embedding_bag(flat, t, torch.tensor([0, 3])),
    ):
        compare(ours, lambda t: F.embedding_bag(ids, t), table, layout)


def test_one_rank_may_pool_a_replicated_table_alone(mesh):
    table, ids = On(mesh, Replicate()).cut(torch.ones(4, 2)), torch.tensor([1, 2])
    if rank() == 0:
        assert sr.embedding_bag(ids, table, torch.tensor([0]), mode="sum").tolist() == [[2, 2]]
        assert sr.embedding_bag(ids, table, ids[:0]).shape == (0, 2)
