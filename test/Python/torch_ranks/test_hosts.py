"""What travels through shared memory, and what through the group."""

import gc
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist
from layouts import Blocks, compare, numbers, ragged, rank, ranks
from shardroute import _libraries
from shardroute.torch._grid import Grid
from shardroute.torch._transport import GroupTransport
from shardroute.torch._worlds import current_job


def lookup():
    layout = Blocks(ragged(5000))
    arguments = [(numbers(5000, 16), layout), (torch.randperm(5000), layout)]
    compare(sr.getitem, lambda t, i: t[i], arguments, layout)


@pytest.fixture
def peers_through_the_group(monkeypatch):
    peers, start = set(), GroupTransport.start

    def record(transport, sends, receives):
        peers.update(peer for peer, _ in sends + receives)
        start(transport, sends, receives)

    monkeypatch.setattr(GroupTransport, "start", record)
    return peers


@pytest.mark.parametrize("apart", [set(), {2}, {0, 1, 2, 3}], ids=str)
def test_only_ranks_that_share_no_memory_use_the_group(configure, peers_through_the_group, apart):
    configure(share_memory=rank() not in apart)
    lookup()
    assert peers_through_the_group == (set(range(ranks())) - {rank()} if rank() in apart else apart)


def test_all_ranks_learn_that_there_is_no_gpu():
    if torch.cuda.is_available():
        pytest.skip("there is one")
    transport = GroupTransport(Grid.of_group(None).address)
    with pytest.raises(shardroute.UnavailableError, match="CUDA"):
        _libraries.load("_cuda").world(transport, 0, 60, True, object())


def test_hosts_meet_through_a_group_that_carries_no_messages(configure, monkeypatch):
    """As a group with only NCCL makes them do, between hosts."""
    configure(share_memory=False)
    monkeypatch.setattr(dist, "get_backend_config", lambda group: "cuda:nccl")
    with pytest.raises(shardroute.UnavailableError, match="such as 'cpu:gloo,cuda:nccl'"):
        lookup()
    with pytest.warns(UserWarning, match="will wait for the GPU"):
        hosts = current_job().meeting(Grid.of_group(None).address).hosts
    assert (hosts.all_equal(7), hosts.all_equal(rank())) == (True, False)


def test_the_callers_own_messages_are_left_alone(configure):
    configure(share_memory=False)
    token = torch.tensor([-1])
    receiving = dist.irecv(token, (rank() - 1) % ranks())
    lookup()
    dist.send(torch.tensor([rank()]), (rank() + 1) % ranks())
    receiving.wait()
    assert token == (rank() - 1) % ranks()


@pytest.mark.parametrize("share_memory", [True, False])
def test_a_rank_that_stays_away_is_named(configure, share_memory):
    # gloo gives a group up after a time-out.
    group = dist.new_group([0, 1])
    configure(timeout=1, share_memory=share_memory)
    if rank() < 2:
        sr.world(group)
    if rank() == 0:
        for _ in range(2):
            with pytest.raises(shardroute.AbortedError, match="rank 1"):
                sr.getitem(torch.zeros(1), torch.tensor([0]), group=group)
    dist.barrier()


def test_an_interrupt_ends_a_wait(configure):
    configure()
    world = sr.world()
    if rank() == 0:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            world.wait()
    dist.barrier()
    with pytest.raises(shardroute.AbortedError, match="interrupted"):
        # Rank 0 had done its part of the first.
        world.wait()
        world.wait()


def interrupt_soon(number=signal.SIGINT):
    threading.Timer(0.2, os.kill, (os.getpid(), number)).start()


def test_an_interrupt_ends_a_wait_in_the_group(configure):
    group = dist.new_group([0, 1])
    configure(share_memory=False)
    if rank() < 2:
        world = sr.world(group)
    if rank() == 0:
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            world.wait()
    dist.barrier()


def test_what_a_signal_handler_raises_ends_a_wait(configure):
    configure()
    world = sr.world()
    if rank() == 0:
        before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(3))
        interrupt_soon(signal.SIGUSR1)
        with pytest.raises(SystemExit, match="3"):
            world.wait()
        signal.signal(signal.SIGUSR1, before)
    dist.barrier()


@pytest.mark.parametrize("present", [0, 2])
def test_the_first_op_keeps_the_time_out_and_a_second_try_fails_at_once(configure, present):
    configure(timeout=0.3)
    if rank() == present:
        with pytest.raises(shardroute.AbortedError, match="300 ms of waiting for rank 1"):
            sr.world()
        with pytest.raises(shardroute.AbortedError, match=r"rank 1.*configure"):
            sr.world()
    dist.barrier()
    configure(timeout=60)
    lookup()


def test_an_interrupt_ends_the_first_op(configure):
    configure()
    if rank() == 1:
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            sr.world()
    dist.barrier()


def test_the_first_op_crosses_no_collective_of_another_thread(configure):
    configure()
    total = torch.ones(1)
    other = threading.Timer(0.3 * (rank() % 2), dist.all_reduce, [total])
    other.start()
    time.sleep(0.15)
    lookup()
    other.join()
    assert total == ranks()


def test_connecting_leaves_nothing_in_the_store(configure):
    store = dist.group.WORLD.get_group_store()
    dist.barrier()
    before = store.num_keys()
    dist.barrier()
    configure()
    lookup()
    assert store.num_keys() == before


def test_a_destroyed_group_takes_its_world_along():
    def arenas():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("memfd:shardroute-")

    before = arenas()
    for _ in range(3):
        group = dist.new_group()
        sr.getitem(torch.ones(2), torch.tensor([0]), group=group)
        assert arenas() > before
        dist.destroy_process_group(group)
    del group
    assert arenas() <= before


def test_two_threads_in_one_group_fail_it(configure):
    configure(timeout=5)
    lookup()
    if rank() == 0:
        with ThreadPoolExecutor() as threads:
            first = threads.submit(sr.getitem, torch.ones(2), torch.tensor([0]))
            time.sleep(0.3)
            with pytest.raises(shardroute.AbortedError, match="two threads"):
                sr.getitem(torch.ones(2), torch.tensor([0]))
            dist.barrier()
            with pytest.raises(shardroute.AbortedError, match="two threads"):
                first.result()
    else:
        dist.barrier()
        sr.getitem(torch.ones(2), torch.tensor([0]))
