"""A mistake on one rank is an error on all, after which the next call works."""

from contextlib import nullcontext, suppress

import pytest
import shardroute
import shardroute.torch as sr
import torch
from layouts import Blocks, On, compare, numbers, rank, ranks
from shardroute.torch._runner import CALLS_BETWEEN_LOOKS
from shardroute.torch._worlds import current_job
from torch.distributed.tensor import DTensor, Shard

TABLE, INDEX = torch.zeros(4, 3), torch.tensor([0, 1])


def on_one_rank(wrong, right):
    return wrong if rank() == 1 else right


@pytest.fixture(autouse=True)
def the_next_call_works():
    yield
    table, index = Blocks([4] * ranks()), Blocks([2] * ranks())
    arguments = [
        (numbers(4 * ranks(), 3), table),
        (torch.randint(4 * ranks(), (2 * ranks(),)), index),
    ]
    compare(sr.getitem, lambda t, i: t[i], arguments, index)


def test_a_bad_position():
    with pytest.raises(IndexError, match=f"position 99 is out of range for extent {4 * ranks()}"):
        sr.getitem(TABLE, on_one_rank(INDEX * 99, INDEX))
    with pytest.raises(IndexError, match=r"index_select.*position -1"):
        sr.index_select(TABLE, 0, on_one_rank(-INDEX, INDEX))


def test_a_bad_planned_position_fails_every_use():
    planned = sr.plan(on_one_rank(INDEX * 99, INDEX))
    for _ in range(2):
        with pytest.raises(IndexError, match="position 99"):
            sr.getitem(TABLE, planned)


def test_a_bad_offset():
    with pytest.raises(IndexError, match=r"embedding_bag.*an offset is 3, but must be from 0 to 2"):
        sr.embedding_bag(INDEX, TABLE, on_one_rank(INDEX * 3, INDEX))


def test_a_bucket_that_overflows():
    options = shardroute.Options(strategy="bucketed", capacity_factor=0.5)
    with pytest.raises(shardroute.CapacityError, match="needs a capacity factor"):
        sr.getitem(TABLE, INDEX, options=options)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda: sr.getitem(TABLE, INDEX.float()), "has torch.float32, but must have torch.int32"),
        (lambda: sr.getitem(TABLE, INDEX.bool()), "has torch.bool"),
        (lambda: sr.getitem(TABLE, [0, 1]), "must be a tensor, but got list"),
        (lambda: sr.getitem(TABLE.to_sparse(), INDEX), "must be dense"),
        (lambda: sr.getitem(TABLE, INDEX, dim=2), "has 2 dimensions, so it has no dimension 2"),
        (lambda: sr.getitem(TABLE, INDEX, sizes=3), "not iterable"),
        (lambda: sr.getitem(TABLE), "missing 1 required"),
        (lambda: sr.getitem(TABLE, INDEX, ignore=INDEX[0]), "must be a Python number"),
        (lambda: sr.index_select(TABLE, 0, INDEX[None]), "has 2 dimensions, but must have 1"),
        (lambda: sr.distribute(TABLE, torch.distributed.group.WORLD), "must be a DeviceMesh"),
        (lambda: sr.causal_conv1d(TABLE[None], TABLE[None]), "needs zigzag=True or zigzag=False"),
        (lambda: sr.getitem(TABLE, INDEX, sizes=[4]), "must be one for each of 3 ranks"),
        (lambda: sr.getitem(TABLE, INDEX.to("meta")), "are on cpu and meta"),
        (lambda: sr.getitem(TABLE, INDEX, options="padded"), "must be shardroute.Options"),
        (lambda: sr.index_add(TABLE, 0, INDEX, TABLE), r"shape \[4, 3\], but must have \[2, 3\]"),
        (lambda: sr.embedding_bag(INDEX, TABLE), "without offsets must have 2"),
        (lambda: sr.embedding_bag(INDEX, TABLE, INDEX, mode="min"), "the mode is 'min'"),
        (lambda: sr.causal_conv1d(TABLE[None], TABLE[None, :3]), "for 4 channels in 1 groups"),
    ],
)
def test_one_ranks_wrong_call(wrong, message):
    sr.getitem(TABLE, INDEX)
    with pytest.raises((TypeError, ValueError), match=message):
        on_one_rank(wrong, lambda: sr.getitem(TABLE, INDEX))()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"ignore": 5}, "but rank 1 calls getitem.*ignore 5"),
        ({"input": TABLE.double()}, "but rank 1 calls getitem.*f64"),
        ({"input": TABLE.clone().requires_grad_()}, "with a gradient"),
        ({"index": sr.plan(INDEX)}, "planned"),
        ({"input": TABLE[:, :2]}, r"rank 1.*\[4, 2\]"),
    ],
)
def test_one_ranks_other_argument(configure, wrong, message):
    configure()
    sr.getitem(TABLE, INDEX)
    with pytest.raises(ValueError, match=message):
        sr.getitem(**{"input": TABLE, "index": INDEX} | on_one_rank(wrong, {}))


@pytest.mark.parametrize("includes_last", [False, True])
def test_offsets_that_do_not_start_at_zero(mesh, includes_last):
    message, options = "offsets must start at 0: position 1", {"include_last_offset": includes_last}
    with pytest.raises(IndexError, match=message):
        sr.embedding_bag(INDEX, TABLE, on_one_rank(INDEX + 1, INDEX), **options)
    ids, table, offsets = map(On(mesh, Shard(0)).cut, (INDEX, TABLE, INDEX + 1))
    with pytest.raises(IndexError, match=message):
        sr.embedding_bag(ids, table, offsets, **options)


def test_a_block_that_is_not_of_its_stated_size():
    with pytest.raises(
        ValueError, match=r"shape \[3, 3\], but the program was compiled for \[4, 3\]"
    ):
        sr.getitem(on_one_rank(TABLE[1:], TABLE), INDEX, sizes=[4] * ranks())


def test_dtensors_that_disagree_on_the_whole(mesh):
    table = DTensor.from_local(on_one_rank(TABLE[1:], TABLE), mesh, [Shard(0)])
    with pytest.raises(ValueError, match=r"whole shape \[12, 3\], but rank 1 gives .*\[9, 3\]"):
        sr.getitem(table, INDEX)


def test_what_dtensors_cannot_mean(mesh):
    table, index = On(mesh, Shard(0)).cut(TABLE), On(mesh, Shard(0)).cut(INDEX)
    with pytest.raises(TypeError, match="the index is a DTensor, so the table must be one too"):
        sr.getitem(TABLE, index)
    with pytest.raises(ValueError, match="has its own sizes"):
        sr.getitem(table, index, sizes=[2, 2, 0])


def test_a_source_that_has_nothing_to_distribute():
    with pytest.raises(TypeError, match="rank 1 must give a local tensor with data, but gave None"):
        sr.distribute(on_one_rank(None, TABLE), src=1)
    with pytest.raises(ValueError, match=r"add up to 3, but must to 4"):
        sr.distribute(TABLE, sizes=[1, 1, 1])


class TestWithoutWaiting:
    """The way in which calls on CUDA report their faults, here on the CPU."""

    KNOWN = {"sizes": (4, 4, 4), "index_sizes": (2, 2, 2)}  # noqa: RUF012

    @pytest.fixture(autouse=True)
    def runner(self, configure):
        configure()
        sr.world()
        (runner,) = current_job().runners.values()
        runner.waits = False
        return runner

    def test_a_check_raises(self):
        rows = sr.getitem(TABLE + 1, INDEX * 99, **self.KNOWN)
        assert rows.tolist() == [[1, 1, 1], [0, 0, 0]]
        with pytest.raises(IndexError, match="position 99"):
            sr.check()
        sr.check()

    def test_a_later_call_raises(self):
        sr.getitem(TABLE, on_one_rank(INDEX * 99, INDEX), **self.KNOWN)
        for _ in range(2 * CALLS_BETWEEN_LOOKS - 2):
            sr.getitem(TABLE, INDEX, **self.KNOWN)
        with pytest.raises(IndexError, match="position 99"):
            sr.getitem(TABLE, INDEX, **self.KNOWN)

    def test_a_call_that_one_rank_has_refused_counts_there_too(self):
        sr.getitem(TABLE, INDEX, **self.KNOWN)
        with suppress(ValueError):
            sr.getitem(TABLE, on_one_rank(INDEX[:1], INDEX), **self.KNOWN)
        with pytest.raises(ValueError, match=r"has shape \[1\]"):
            sr.check()
        for _ in range(CALLS_BETWEEN_LOOKS):
            sr.getitem(TABLE, INDEX, **self.KNOWN)

    def test_a_check_goes_through_all_worlds(self):
        pair = torch.distributed.new_group([0, 1])
        if rank() < 2:
            sr.world(pair)
            # Before the world of all three, whose third rank would otherwise be left waiting.
            runners = current_job().runners
            for key in reversed(list(runners)):
                runners[key] = runners.pop(key)
                runners[key].waits = False
            sr.getitem(TABLE, INDEX * 99, group=pair)
        with pytest.raises(IndexError) if rank() < 2 else nullcontext():
            sr.check()

    def test_the_hosts_meet_only_for_sizes_that_are_not_stated(self, runner, monkeypatch):
        sr.getitem(TABLE, INDEX, **self.KNOWN), sr.getitem(TABLE, INDEX)
        with monkeypatch.context() as patch:
            patch.setattr(runner.meeting, "hosts", None)
            sr.getitem(TABLE, INDEX, **self.KNOWN)
            with pytest.raises(AttributeError, match="all_equal"):
                sr.getitem(TABLE, INDEX)
