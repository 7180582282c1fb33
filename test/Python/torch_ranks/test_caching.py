"""When calls compile, and what they keep."""

import copy
import gc
import logging
import os
import weakref

import pytest
import shardroute.torch as sr
import torch
import torch.nn.functional as F
from layouts import rank, ranks

TABLE = torch.arange(4.0) + 4 * int(os.environ["RANK"])


@pytest.fixture
def compilations(caplog, configure):
    """A function that counts them, by what rank 0 logs."""
    configure()
    caplog.set_level(logging.INFO, "shardroute")

    def count():
        logged = torch.tensor(len(caplog.records))
        torch.distributed.broadcast(logged, 0)
        return int(logged)

    return count


def look_up(count):
    index = torch.arange(count) % (4 * ranks())
    torch.testing.assert_close(sr.getitem(TABLE, index), index.float())


def test_one_ranks_new_shape_compiles_on_all_and_an_old_one_does_not(compilations):
    for count in (2, 5, 2, 5, 5, 2):
        look_up(count if rank() == 1 else 3)
    assert compilations() == 2


def test_the_cache_is_bounded(compilations, configure):
    configure(max_plans=2)
    for count in (1, 2, 1, 3, 1):
        look_up(count)
    assert compilations() == 3
    look_up(2)
    assert compilations() == 4


def test_a_backward_outlives_its_plans_place_in_the_cache(configure):
    configure(max_plans=1)
    table = TABLE.clone().requires_grad_()
    rows = sr.getitem(table, torch.arange(4 * ranks()))
    look_up(1)
    rows.sum().backward()
    assert table.grad.tolist() == [ranks()] * 4


def test_padding_with_ignore_keeps_one_shape(compilations):
    for count in (3, 1 + rank(), 0, 8):
        ids = torch.arange(count)
        rows = sr.getitem(TABLE, F.pad(ids, (0, 8 - count), value=-1), ignore=-1)[:count]
        torch.testing.assert_close(rows, ids.float())
    assert compilations() == 1


def test_assignments_and_pairs_of_indices_of_any_length_share_their_plans(compilations):
    table = torch.zeros(16, 2)
    for count in (3, 1 + rank(), 0, 16):
        own, values = torch.arange(count) + 16 * rank(), torch.rand(count, 2)
        sr.index_copy_(table, 0, own, values)
        assert torch.equal(sr.getitem(table, (own, own * 0)), values[:, 0])
    assert compilations() == 2


def test_values_of_ignore_that_hash_alike_are_told_apart():
    last = 4.0 * ranks() - 1
    assert sr.getitem(TABLE, torch.tensor([-1, -2]), ignore=-1).tolist() == [0, last - 1]
    assert sr.getitem(TABLE, torch.tensor([-1, -2]), ignore=-2).tolist() == [last, 0]


def test_planned_indices_of_one_shape_keep_their_own_routes():
    first, second = sr.plan(torch.tensor([1, 9])), sr.plan(torch.tensor([5, 2]))
    for _ in range(2):
        assert sr.getitem(TABLE, first).tolist() == [1, 9]
        assert sr.getitem(TABLE, second).tolist() == [5, 2]
    mixed = sr.getitem(TABLE, first if rank() else second)
    assert mixed.tolist() == ([1, 9] if rank() else [5, 2])
    assert sr.getitem(TABLE, copy.deepcopy(first)).tolist() == [1, 9]


def test_plans_go_with_their_world_and_with_their_index(configure):
    planned = sr.plan(torch.tensor([1, 9]))
    sr.getitem(TABLE, planned)
    configure()
    gc.collect()
    assert not planned._plans
    sr.getitem(TABLE, planned)
    plans = weakref.ref(planned._plans)
    assert len(plans()) == 1
    del planned
    gc.collect()
    assert plans() is None


def test_new_shapes_of_lookups_reach_no_compiler(configure, monkeypatch):
    configure()
    monkeypatch.setattr("shardroute.torch._planner.compile", None)
    for count in range(1, 40, 7):
        block = torch.ones(count + rank(), 3, requires_grad=True)
        ids = torch.arange(2 * count + rank()).view(-1, 1) % count
        sums = sr.index_add(block, 0, ids, sr.getitem(block, ids))
        sums.sum().backward()
        assert torch.equal(block.grad, sums)


def test_large_results_of_many_shapes_are_ordinary_tensors(configure):
    configure()
    table = torch.ones(2, 1024, requires_grad=True)
    for count in range(256, 276):
        rows = sr.getitem(table, torch.zeros(count, dtype=torch.int64))
    rows.mul_(2).sum().backward()
    assert rows.untyped_storage().nbytes() == rows.nbytes
    assert table.grad[0, 0] == 2 * 275 * ranks() * (rank() == 0)
