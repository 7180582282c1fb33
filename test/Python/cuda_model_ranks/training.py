"""`sr.nn`, `sr.optim` and writes in place on several GPUs of the model, beside plain PyTorch.

usage: training.py RANKS windows|nccl [SCENE...]
"""

import copy
import sys
import warnings
from contextlib import nullcontext

import machine
import pytest
import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch_job
from machine import Graph, here, synchronize
from shardroute.torch import _runner, _worlds
from torch import nn
from torch.distributed.tensor import DTensor, Shard
from torch.testing import assert_close
from torch_job import never_waiting

ROWS = 23
OPTIMIZERS = {
    "SGD": {},
    "Adagrad": {"lr_decay": 0.1, "initial_accumulator_value": 0.5},
    "SparseAdam": {"maximize": True},
}


class Job:
    """One process that has the whole batch, and this rank. Threads cannot share PyTorch's seed."""

    def __init__(self, mesh, name, width=4, hashed=False, **options):
        self.mesh, self.random = mesh, torch.Generator().manual_seed(0)
        weights = torch.randn(2, ROWS, width, generator=self.random).unbind()
        self.plain = nn.ModuleList(
            kind.from_pretrained(weight.clone(), freeze=False, sparse=True)
            for kind, weight in zip((nn.Embedding, nn.EmbeddingBag), weights, strict=True)
        )
        self.ours = sr.nn.shard_embeddings(copy.deepcopy(self.plain), mesh, hashed=hashed)
        self.theirs, self.optimizer = (
            getattr(package, name)(model.parameters(), **{"lr": 0.1} | OPTIMIZERS[name] | options)
            for package, model in ((torch.optim, self.plain), (sr.optim, self.ours))
        )

    def batches(self):
        return torch.randint(ROWS, (self.mesh.size(), 2, 40), generator=self.random)

    def train(self, steps=1):
        for _ in range(steps):
            batches = self.batches()
            self.theirs.zero_grad()
            (sum(loss_of(self.plain, *each) for each in batches) / len(batches)).backward()
            self.theirs.step()
            self.step_ours(batches)

    def step_ours(self, batches, offsets=(0, 3, 3, 30), clips=False):
        with never_waiting():
            self.optimizer.zero_grad()
            loss_of(self.ours, *batches[self.mesh.get_rank()], offsets).backward()
            if clips:
                nn.utils.clip_grad_norm_(self.ours.parameters(), 1e9)
            self.optimizer.step()

    def require_same(self):
        for ours, plain in ((self.ours, self.plain), (self.optimizer, self.theirs)):
            found, wanted = (each.state_dict() for each in (ours, plain))
            assert_close(wholes(found.get("state", found)), wanted.get("state", wanted))


def loss_of(model, words, bags, offsets=(0, 3, 3, 30)):
    return model[0](words).square().mean() + model[1](bags, torch.tensor(offsets)).square().mean()


def wholes(value):
    if isinstance(value, dict):
        return {key: wholes(each) for key, each in value.items()}
    return value.full_tensor() if isinstance(value, DTensor) else value


def steps_equal_those_of_one_process(mesh):
    for name, width, hashed in (
        ("SGD", 4, False),
        ("Adagrad", 4, False),
        ("Adagrad", 3, True),
        ("SparseAdam", 3, False),
        ("SparseAdam", 4, True),
    ):
        job = Job(mesh, name, width, hashed)
        job.train(2)
        job.require_same()


def a_rate_on_the_gpu_is_read_there(mesh):
    job = Job(mesh, "Adagrad", lr=torch.tensor(0.25, dtype=torch.float64))
    job.train(2)
    job.require_same()


def steps_do_nothing_until_a_bad_id_is_raised(mesh):
    for name, table in (("SGD", 0), ("Adagrad", 1), ("SparseAdam", 0)):
        job = Job(mesh, name, hashed=name == "SparseAdam")
        job.train()
        batches = job.batches()
        batches[-1, table, 7] = ROWS
        job.step_ours(batches)
        job.step_ours(job.batches())
        with pytest.raises(IndexError, match=f"position {ROWS} is out of range"):
            sr.check()
        if name == "Adagrad":
            job.require_same()
        job.train()
        job.require_same()


def bad_input_is_raised_once_by_a_later_call(mesh):
    # So that the looks fall into every part of a step.
    for calls in (3, 5, 7):
        dist.barrier()
        _runner.CALLS_BETWEEN_LOOKS = calls
        dist.barrier()
        job = Job(mesh, "SparseAdam")
        job.train()
        batches, is_first = job.batches(), mesh.get_rank() == 0
        for message, bad in (
            ("offset 3 follows offset 30", (batches, (0, 30 if is_first else 3, 3, 30))),
            ("out of range", (batches + ROWS * is_first, (0, 3, 3, 30), True)),
        ):
            with pytest.raises(IndexError, match=message):
                job.step_ours(*bad)
                for _ in range(5):
                    job.step_ours(batches)
        job.train(4)
        sr.check()
        job.require_same()


def other_parameters_stay_too(mesh):
    """Also in an optimizer of their own, and if the very first batch is bad."""
    for name, options, dtype in (
        ("SGD", {}, torch.float32),
        ("SGD", {"momentum": 0.9, "dampening": 0.5}, torch.float32),
        ("Adagrad", {"lr_decay": 1}, torch.float16),
    ):
        trained = []
        for ids in ([0, 1], [ROWS, 0, ROWS, 1]):
            table = sr.nn.Embedding.from_pretrained(torch.ones(ROWS, 4), False, mesh=mesh)
            model = nn.ParameterList([table.weight, torch.ones(4, dtype=dtype)])
            both = [getattr(sr.optim, name)([each], lr=0.1, **options) for each in model]
            for each in ids:
                with never_waiting():
                    model.zero_grad()
                    # The zeros of a bad id give a gradient that is not finite.
                    (table(torch.tensor([each])) * model[1]).log().sum().backward()
                    for optimizer in both:
                        optimizer.step()
                if each == ROWS:
                    with pytest.raises(IndexError):
                        sr.check()
            states = [each.state_dict()["state"] for each in both]
            trained.append([*map(wholes, [model.state_dict(), *states])])
        assert_close(*trained, rtol=0, atol=0)


def a_plain_sparse_table_keeps_its_momentum(mesh):
    trained = []
    for ids in ([0, 1], [ROWS, 0, ROWS, 1]):
        table = sr.nn.Embedding.from_pretrained(torch.ones(ROWS, 4), mesh=mesh)
        plain = nn.Embedding.from_pretrained(torch.ones(2, 4), freeze=False, sparse=True)
        optimizer = sr.optim.SGD(plain.parameters(), 0.1, momentum=0.9, dampening=0.5)
        for each in ids:
            optimizer.zero_grad()
            (table(torch.tensor([each])) + plain(torch.tensor([0]))).sum().backward()
            optimizer.step()
            if each == ROWS:
                with pytest.raises(IndexError):
                    sr.check()
        trained.append(plain.weight)
    assert_close(*trained)


def nothing_hides_steps_that_did_nothing(mesh):
    job = Job(mesh, "Adagrad")
    job.step_ours(job.batches() + ROWS * (mesh.get_rank() == 0))
    for each in (job.ours, job.optimizer):
        with pytest.raises(RuntimeError, match="latest steps did nothing"):
            each.state_dict()
    if mesh.get_rank() == 0:
        with pytest.warns(RuntimeWarning, match="A world has ended"):
            for runner in here.job.runners.values():
                _worlds._warn_of_void_steps(runner)
    with pytest.raises(IndexError):
        sr.check()
    loss_of(job.ours, *job.batches()[0]).backward()
    with pytest.raises(ValueError, match=r"call zero_grad\(\) after an error"):
        job.optimizer.step()
    job.train()
    job.require_same()


def a_write_with_a_bad_position_does_nothing(mesh):
    whole, rank = torch.arange(12.0 * mesh.size()).view(-1, 3), mesh.get_rank()
    rows, own = torch.ones(2, 3), whole.chunk(mesh.size())[rank]
    columns = torch.tensor([0, 2])
    for write in (
        lambda table, ids: sr.index_add_(table, 0, ids, rows),
        lambda table, ids: sr.index_add_(table, 0, ids, rows.clone().requires_grad_()),
        lambda table, ids: sr.index_copy_(table, 0, ids, rows.clone().requires_grad_()),
        lambda table, ids: sr.index_copy_(table, 0, ids.int(), rows),
        lambda table, ids: sr.index_put_(table, (ids, columns), rows[:, 0]),
        lambda table, ids: sr.scatter_add_(table, 0, ids[:, None].repeat(1, 3), rows),
        lambda table, ids: sr.index_reduce_(table, 0, ids, rows, "mean", include_self=False),
    ):
        table = DTensor.from_local(own.clone(), mesh, [Shard(0)])
        with never_waiting():
            write(table, torch.tensor([rank, 99 if rank == 0 else 3]))
        with pytest.raises(IndexError, match="position 99 is out of range"):
            sr.check()
        assert torch.equal(table.to_local(), own)
        write(table, torch.tensor([rank, 3]))
        sr.check()
        assert not torch.equal(table.full_tensor(), whole)


def a_graph_cannot_hold_a_rate_that_changes(mesh):
    job = Job(mesh, "SparseAdam")
    job.train()
    with Graph().capture(), pytest.raises(NotImplementedError, match="changes with each step"):
        job.optimizer.step()
    synchronize()
    job.require_same()


def new_shapes_wait_for_no_gpu_and_keep_no_memory(mesh):
    """A broadcast holds up the first rank's stream, and through that all others."""
    rank, ranks = mesh.get_rank(), mesh.size()
    whole, results = torch.arange(ranks * 400.0).view(-1, 4), []

    def look_up(rows, count):
        table = whole[: ranks * rows].chunk(ranks)[rank].clone().requires_grad_()
        ids = torch.arange(count + rank) * 7 % (ranks * rows)
        found = sr.getitem(table, ids)
        results.append((found.detach(), whole[ids]))
        torch.autograd.grad(found, table, whole[ids])

    look_up(100, 200)
    for runner in here.job.runners.values():
        runner._max_plans = 2
    with torch_job.never_draining():
        with torch_job.stalled() if rank == 0 else nullcontext():
            for more in range(12):
                look_up(50 + more, 100 + more)
            dist.barrier()
        held = len(machine.held)
        for more in range(60):
            look_up(30 + more, 20 + more)
        dist.barrier()
        assert len(machine.held) < held
    sr.check()
    assert_close(*zip(*results, strict=True))


SCENES = [
    new_shapes_wait_for_no_gpu_and_keep_no_memory,
    steps_equal_those_of_one_process,
    a_rate_on_the_gpu_is_read_there,
    steps_do_nothing_until_a_bad_id_is_raised,
    other_parameters_stay_too,
    a_plain_sparse_table_keeps_its_momentum,
    nothing_hides_steps_that_did_nothing,
    a_write_with_a_bad_position_does_nothing,
    a_graph_cannot_hold_a_rate_that_changes,
    bad_input_is_raised_once_by_a_later_call,
]


def play(mesh):
    for scene in [globals()[name] for name in sys.argv[3:]] or SCENES:
        scene(mesh)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse invariant checks")
    torch_job.run(int(sys.argv[1]), play, share_memory=sys.argv[2] == "windows")
