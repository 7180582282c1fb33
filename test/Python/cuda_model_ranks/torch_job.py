"""A PyTorch job whose ranks are threads, each on a GPU of the model.

PyTorch's own ops run on the CPU, so the model's stream is drained after each of our calls. Faults
are deferred as on a GPU, and reading a tensor on the host can be forbidden.
"""

import itertools
import os
import sys
import threading
import traceback
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

import machine
import torch
import torch.distributed as dist
from machine import here, model
from shardroute.torch import _cuda, _grid, _runner, _table, _worlds
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed import multi_threaded_pg

_SPARE_GPU = 63


def _own_job():
    if not hasattr(here, "job"):
        here.job = _worlds.Job(_worlds._settings)
    return here.job


class _OwnNumbers(threading.local):
    def __init__(self):
        self.counters = defaultdict(itertools.count)

    def __getitem__(self, address):
        return self.counters[address]


def _forbid_reads():
    def guarded(read):
        def unless_forbidden(tensor, *arguments):
            # Adagrad counts its steps in a scalar of f32, which stays on the host.
            is_count = tensor.ndim == 0 and tensor.dtype == torch.float32
            # The first step after an error may wait.
            is_count |= sys._getframe(1).f_code.co_name == "take_back"
            assert is_count or not getattr(here, "never_waits", False), "this would wait for a GPU"
            return read(tensor, *arguments)

        return unless_forbidden

    for name in ("item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"):
        setattr(torch.Tensor, name, guarded(getattr(torch.Tensor, name)))


@contextmanager
def never_waiting():
    here.never_waits = True
    try:
        yield
    finally:
        here.never_waits = False


def _drain():
    if not here.is_capturing and getattr(here, "drains", True):
        machine.synchronize()


@contextmanager
def never_draining():
    """PyTorch's own ops must not read what our calls give meanwhile."""
    here.drains = False
    try:
        yield
    finally:
        here.drains = True


@contextmanager
def stalled():
    """Nothing in this rank's stream runs meanwhile, so a wait for it is a hang."""
    identity, word, goes_on = model.nccl_id(), torch.zeros(2), threading.Event()

    def broadcast(place):
        communicator = model.nccl_join(identity, place, 2)
        if place == 0:
            goes_on.wait()
        model.nccl_broadcast(communicator, word[place].data_ptr(), 4, here.stream)

    def send():
        machine.enter_gpu(_SPARE_GPU)
        broadcast(0)

    (sender := threading.Thread(target=send, daemon=True)).start()
    broadcast(1)
    yield
    goes_on.set()
    sender.join()
    machine.synchronize()


def run(ranks, body, share_memory=True):
    """Calls `body(mesh)` on each rank."""
    threads, store = machine.Threads(ranks), dist.HashStore()

    def connect(job, address, device):
        size = len(address.members)

        def all_gather(message):
            return [message] if size == 1 else threads.all_gather(here.gpu, message)

        hosts = SimpleNamespace(
            rank=address.members.index(here.gpu),
            size=size,
            all_gather=all_gather,
            all_equal=lambda word: len(set(all_gather(word))) == 1,
        )
        world = _cuda.CudaWorld(hosts, torch.device("cuda", here.gpu), 60, share_memory)
        world._after_call = _drain
        runner = _runner.Runner(world, device, _worlds.Meeting(hosts), job._settings.max_plans)
        runner.waits = False
        return runner

    def run_rank(rank):
        try:
            machine.enter_gpu(rank)
            dist.init_process_group("threaded", store=store, rank=rank, world_size=ranks)
            # This reads the mesh's ranks, which stay on the host too.
            _grid.Grid.of_mesh(mesh := init_device_mesh("cpu", (ranks,)))
            body(mesh)
            _worlds.check()
            threads.barrier.wait()
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    for module in list(sys.modules.values()):
        if module.__name__.startswith("shardroute.torch") and "current_job" in vars(module):
            module.current_job = _own_job
    _worlds.Job._connect, _runner.to_dlpack, _table._numbers = (
        connect,
        machine.on_gpu,
        _OwnNumbers(),
    )
    torch.Tensor.is_cpu = False
    _forbid_reads()
    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    multi_threaded_pg._install_threaded_pg()
    for rank in range(1, ranks):
        threading.Thread(target=run_rank, args=[rank], daemon=True).start()
    run_rank(0)
    os._exit(0)
