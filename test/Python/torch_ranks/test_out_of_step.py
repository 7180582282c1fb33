"""One rank skips a part of a step. No later call may succeed with the rows of another step."""

from contextlib import suppress

import pytest
import shardroute
import shardroute.torch as sr
import torch
from layouts import On, rank, ranks
from shardroute.torch._worlds import current_job
from torch.distributed.tensor import Replicate, Shard

INDEX = torch.tensor([0, 5])
KNOWN = {"sizes": (2, 2, 2), "index_sizes": (2, 2, 2)}


@pytest.fixture(autouse=True)
def configure_recovers(configure):
    configure()
    yield
    with suppress(shardroute.AbortedError):
        configure()
    assert sr.getitem(torch.ones(2), INDEX).tolist() == [1, 1]


def training(table, may_fail):
    rows = sr.getitem(table.requires_grad_(), INDEX)
    may_fail()
    rows.sum().backward()
    return rows


def two_ops(table, may_fail):
    rows = sr.getitem(table, INDEX)
    may_fail()
    sr.index_add(table, 0, INDEX, rows)
    return rows


def a_loop_over_tables(table, may_fail):
    for width in (1, 2):
        rows = sr.getitem(table[:, None].repeat(1, width), INDEX)
        may_fail()
    return rows


def a_loop_over_learned_tables(table, may_fail):
    found = []
    for width in (1, 2):
        found.append(sr.getitem(table.requires_grad_()[:, None].repeat(1, width), INDEX))
        may_fail()
    torch.cat(found, 1).sum().backward()
    return found[0]


@pytest.mark.parametrize(
    ("step", "skipped"),
    [
        *[(each, skipped) for each in (training, two_ops) for skipped in (0, 2)],
        (a_loop_over_tables, 2),
        (a_loop_over_learned_tables, 0),
    ],
)
def test_ranks_that_go_on_after_a_skip_stay_failed(step, skipped):
    errors = []
    for number in range(6):
        try:
            fails = (rank(), number) == (1, skipped)
            rows = step(torch.full((2,), float(number)), lambda fails=fails: 1 / (not fails))
        except (ZeroDivisionError, ValueError, shardroute.AbortedError) as error:
            errors.append(error)
            continue
        assert rows.unique().tolist() == [number]
    assert len(errors) == 6 - skipped
    assert "out of step" in str(errors[-1])
    assert "configure()" in str(errors[-1])


def test_a_skip_between_tables_of_one_shape_is_seen():
    tables = [torch.zeros(2), torch.ones(2)]
    for table in tables:
        sr.getitem(table, INDEX)
    sr.getitem(tables[0].clone() if rank() else tables[0], INDEX)
    with pytest.raises(ValueError, match=r"the table of call 1, but rank 1 .* of call 2"):
        sr.getitem(tables[rank() == 1], INDEX)
    with pytest.raises(shardroute.AbortedError, match="out of step"):
        sr.getitem(tables[0], INDEX)


def test_the_first_lookups_in_different_modules_are_seen(mesh):
    tables = [sr.nn.Embedding(6, 2, mesh=mesh) for _ in range(2)]
    with pytest.raises(
        ValueError, match=r"a lookup in table \d+, but rank 1 calls a lookup in table"
    ):
        tables[rank() == 1](INDEX)


def test_the_backwards_of_different_calls_are_out_of_step():
    both = [sr.getitem(torch.ones(2, requires_grad=True), INDEX) for _ in range(2)]
    with pytest.raises(ValueError, match="but rank 1 calls the backward of call 2"):
        both[rank() == 1].sum().backward()
    with pytest.raises(shardroute.AbortedError, match="out of step"):
        sr.getitem(torch.ones(2), INDEX)


@pytest.mark.parametrize("bad", [9, 0.5])
def test_a_call_without_peers_that_fails_on_one_rank_is_a_skip(mesh, bad):
    with suppress(IndexError, TypeError):
        sr.getitem(On(mesh, Replicate()).cut(torch.ones(2)), torch.tensor([bad if rank() else 0]))
    with pytest.raises(ValueError, match="rank 0 has made 0 calls so far"):
        sr.getitem(On(mesh, Shard(0)).cut(torch.ones(6)), INDEX)


def test_ranks_in_different_ops_stay_failed():
    with pytest.raises(ValueError, match="but rank 1 calls distribute"):
        sr.distribute(torch.ones(2)) if rank() == 1 else sr.getitem(torch.ones(2), INDEX)
    with pytest.raises(shardroute.AbortedError, match="out of step"):
        sr.distribute(torch.ones(2))


class TestWithoutWaiting:
    """The way of calls on CUDA, here on the CPU."""

    @pytest.fixture(autouse=True)
    def runner(self, configure_recovers):
        assert ranks() == 3
        sr.world()
        (runner,) = current_job().runners.values()
        runner.waits = False

    def test_a_wrong_argument_on_all_ranks_does_no_harm(self):
        with pytest.raises(TypeError):
            sr.getitem(torch.ones(2), INDEX.float(), **KNOWN)
        sr.getitem(torch.ones(2), INDEX, **KNOWN)
        sr.check()

    @pytest.mark.parametrize("sizes", [KNOWN, {}], ids=["unseen", "at a meeting"])
    def test_a_wrong_argument_on_one_rank_is_a_skip(self, sizes):
        sr.getitem(torch.ones(2), INDEX, **sizes)
        if rank() == 1:
            with pytest.raises(TypeError):
                sr.getitem(torch.ones(2), INDEX.float(), **sizes)
        with pytest.raises(ValueError, match=r"skipped a call|but rank 1 has made 2"):
            sr.getitem(torch.ones(2), INDEX, **sizes)
            sr.check()
        with pytest.raises(shardroute.AbortedError):
            sr.getitem(torch.ones(2), INDEX, **sizes)
