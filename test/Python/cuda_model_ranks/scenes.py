"""Each scene has a process of its own, since the model ends that at a fault.

usage: scenes.py SCENE
"""

import gc
import os
import signal
import sys
import threading
import time
from pathlib import Path

import machine
import pytest
import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist
from machine import Graph, Threads, model, on_gpu, synchronize
from shardroute import _core

GATHER = shardroute.Program.load(Path(__file__).parents[3] / "examples/gather.mlir")
TABLE = torch.arange(40.0).reshape(10, 4)


def start_one_rank():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    machine.enter_gpu(0)
    machine.serve_torch_ops()
    return TABLE.clone().requires_grad_()


def gradient_of(rows, table):
    return torch.autograd.grad(rows, table, torch.ones(rows.shape))[0]


def counts(index):
    return index.bincount(minlength=10).float()[:, None].expand(10, 4)


def replays_survive_eviction_and_the_end_of_their_world():
    table, index = start_one_rank(), torch.tensor([1, 1, 7])
    sr.configure(max_plans=1)
    gradient_of(sr.getitem(table, index), table)
    graph = Graph()
    with graph.capture():
        rows = sr.getitem(table, index)
        gradient = gradient_of(rows, table)
    rows = rows.detach()
    for disturb in (lambda: sr.getitem(table, torch.arange(5)), sr.configure):
        disturb()
        gc.collect()
        index.random_(10)
        graph.replay()
        synchronize()
        assert torch.equal(rows, TABLE[index])
        assert torch.equal(gradient, counts(index))
    graph.destroy()
    deadline = time.monotonic() + 10
    while machine.held and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not machine.held


def a_captured_residual_serves_no_other_forward():
    table, index, other = start_one_rank(), torch.tensor([1, 1, 7]), torch.tensor([0, 2, 3])
    gradient_of(sr.getitem(table, index), table)
    forward, backward = Graph(), Graph()
    with forward.capture():
        rows = sr.getitem(table, index)
    with backward.capture():
        gradient = gradient_of(rows, table)
    del rows
    forward.replay()
    between = sr.getitem(table, other)
    backward.replay()
    forward.replay()
    between_gradient = gradient_of(between, table)
    sr.check()
    assert torch.equal(gradient, counts(index))
    assert torch.equal(between_gradient, counts(other))


def graphs_that_come_and_go_leave_no_memory():
    table, index = start_one_rank(), torch.tensor([1, 1, 7])
    gradient_of(sr.getitem(table, index), table)
    blocks = len(machine.held)
    assert blocks >= 2, "the workspace and the residual must come from PyTorch's allocator"
    for _ in range(10):
        graph = Graph()
        with graph.capture():
            gradient_of(sr.getitem(table, index), table)
        graph.replay()
        synchronize()
        graph.destroy()
    assert len(machine.held) <= blocks + 1


def a_capture_refuses_new_shapes_and_stays_whole():
    table, index = start_one_rank().detach(), torch.tensor([1, 1, 7])
    sr.getitem(table, index)
    graph = Graph()
    with graph.capture():
        with pytest.raises(ValueError, match="make the same call once before the capture"):
            sr.getitem(table, index[:2])
        rows = sr.getitem(table, index)
    graph.replay()
    sr.check()
    assert torch.equal(rows, TABLE[index])


def an_allocator_that_is_out_of_memory_leaves_the_world_usable():
    table, index = start_one_rank().detach(), torch.tensor([1, 1, 7])

    def refuse(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "caching_allocator_alloc", refuse)
        with pytest.raises(MemoryError, match="bytes on GPU 0: CUDA out of memory"):
            sr.getitem(table, index)
    rows = sr.getitem(table, index)
    sr.check()
    assert torch.equal(rows, TABLE[index])


def prepare_gather(world):
    """A function that enqueues a call, and the rows that it fills."""
    table, index, rows = TABLE.chunk(2)[world.rank], torch.tensor([9, 0]), torch.zeros(2, 4)
    plan = shardroute.compile(world, GATHER, [table.shape, index.shape]).prepare()
    return lambda: plan.run(on_gpu(table), on_gpu(index), out=[on_gpu(rows)], wait=False), rows


def assembled_lookups_share_their_windows():
    def body(world):
        def plan_for(combiner, index, requests):
            table, ids = ("f32", own.shape), ("i64", index.shape)
            described = "lookup", combiner, table, ids, 0, sizes, requests, False, True, 4, False
            native = _core.assemble_lookup(world._native, *described, (True, bool(combiner)))
            return shardroute.Executable(world, native.with_shared_workspace(), True).prepare()

        def step(plan, inputs, result, cotangent, gradients):
            residual = plan.forward(*map(on_gpu, inputs), out=[on_gpu(result)], wait=False)[1]
            plan.backward(residual, on_gpu(cotangent), out=[*map(on_gpu, gradients)])

        sizes, plans = [7, 0, 3], []
        own = TABLE.split(sizes)[world.rank]
        for requests in ([5, 2, 0], [300, 41, 77]):
            whole = torch.arange(sum(requests)) * 7 % 20 - 10
            index = whole.split(requests)[world.rank]
            rows = TABLE[index] * (index != 4)[:, None]
            sums = (TABLE * counts(whole[whole != 4] % 10)).split(sizes)[world.rank]
            plans.append(
                (plan_for("", index, requests), plan_for("sum", index, requests), index, rows, sums)
            )
        for gather, add, index, rows, sums in plans * 2:
            found, of_table, of_rows = (torch.empty_like(each) for each in (rows, own, rows))
            step(gather, [own, index], found, rows, [of_table])
            assert torch.equal(found, rows) and torch.equal(of_table, sums)
            step(add, [own, index, rows], found := torch.empty_like(own), own, [of_table, of_rows])
            assert torch.equal(found, own + sums) and torch.equal(of_rows, rows)

    Threads(3).run(body)


def a_stall_is_raised_in_a_loop_that_only_replays():
    def body(world):
        gather, _ = prepare_gather(world)
        graph = Graph()
        with graph.capture():
            gather()
        if world.rank == 1:
            return
        steps = 0
        with pytest.raises(shardroute.AbortedError, match="timed out after 2000 ms"):
            graph.replay()
            synchronize()
            steps += 1
        assert steps == 0
        with pytest.raises(shardroute.AbortedError, match="timed out after 2000 ms"):
            world.wait()

    Threads(2).run(body, timeout=2)


def a_stall_that_a_call_raises_is_raised_once():
    def body(world):
        if world.rank == 0:
            with pytest.raises(shardroute.AbortedError, match="timed out"):
                world.wait()
            time.sleep(0.3)

    Threads(2).run(body, timeout=0.5)


def an_interrupt_ends_a_wait():
    def body(world):
        if world.rank == 0:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                world.wait()

    Threads(2).run(body)


def calls_are_ordered_with_another_communicator():
    threads = Threads(2)

    def body(world):
        gather, rows = prepare_gather(world)
        identity = threads.all_gather(world.rank, model.nccl_id())[0]
        theirs, side = model.nccl_join(identity, world.rank, 2), model.make_stream(world.rank)
        word = torch.tensor([world.rank + 5])
        for _ in range(2):
            model.nccl_broadcast(theirs, word.data_ptr(), word.nbytes, side)
            gather()
        model.nccl_broadcast(theirs, word.data_ptr(), word.nbytes, side)
        model.synchronize_stream(side)
        world.wait()
        assert word.item() == 5
        assert torch.equal(rows, TABLE[[9, 0]])

    threads.run(body)


def an_exception_ends_a_process_whose_exchange_is_stalled():
    def body(world):
        gather, _ = prepare_gather(world)
        threads.barrier.wait()
        if world.rank == 1:
            time.sleep(3600)
        start_one_rank()
        runner = machine._runner.Runner(world, torch.device("cuda", 0), None, 1)
        machine._worlds.current_job().runners["stalled"] = runner
        gather()
        raise RuntimeError("the user's own")

    threads = Threads(2)
    threads.run(body, timeout=600)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
