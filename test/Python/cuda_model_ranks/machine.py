"""Puts the CUDA model in the place of a GPU, under the package and under `torch.cuda`.

Each thread is a rank, on the GPU of its number. The model reads the CPU's tensors.
"""

import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import cuda_model as model
import torch
from shardroute.torch import _cuda, _runner, _worlds

sys.modules["shardroute._cuda"] = model

here = threading.local()
held = {}
"""The size of each block that PyTorch's allocator has given out, and the stream that frees it."""


def enter_gpu(gpu):
    here.gpu, here.is_capturing = gpu, False
    here.stream, here.pool = model.make_stream(gpu), model.make_stream(gpu)


def synchronize():
    """As `item()` does."""
    model.synchronize_stream(here.stream)


class Graph:
    @contextmanager
    def capture(self):
        """As `torch.cuda.graph` does, on a stream of its own."""
        model.synchronize_gpu()
        outer, here.stream, here.is_capturing = here.stream, model.make_stream(here.gpu), True
        model.begin_capture(here.stream)
        try:
            yield
        finally:
            self._handle = model.end_capture(here.stream)
            here.stream, here.is_capturing = outer, False

    def replay(self):
        model.replay(self._handle, here.stream)

    def destroy(self):
        model.destroy_graph(self._handle)


def _allocate(size, _device):
    address = model.allocate(size, here.pool)
    held[address] = size, here.pool
    return address


torch.cuda.caching_allocator_alloc = _allocate
torch.cuda.caching_allocator_delete = lambda address: model.free(address, held.pop(address)[1])
torch.cuda.current_stream = lambda _device: SimpleNamespace(cuda_stream=here.stream)
torch.cuda.is_current_stream_capturing = lambda: here.is_capturing
torch.cuda.synchronize = lambda _device: model.synchronize_gpu()

_in_flight = []
"""A GPU's allocator reuses memory in the order of its stream, but the CPU's does so at once."""


def on_gpu(tensor):
    _in_flight.append(tensor := tensor.detach())
    return model.on_gpu(tensor, here.gpu)


def serve_torch_ops():
    """Has `shardroute.torch` run its calls on CPU tensors as it would on CUDA tensors."""

    def connect(job, address, device):
        transport = _worlds.GroupTransport(address)
        world = _cuda.CudaWorld(transport, torch.device("cuda", here.gpu), 60)
        runner = _runner.Runner(world, device, _worlds.Meeting(transport), job._settings.max_plans)
        runner.waits = False
        return runner

    _worlds.Job._connect = connect
    _runner.to_dlpack = on_gpu


class Threads:
    """Ranks on threads, of which rank 0 is the main one."""

    def __init__(self, size):
        self.size = size
        self.barrier = threading.Barrier(size, timeout=60)
        self._messages = [None] * size

    def all_gather(self, rank, message):
        self._messages[rank] = message
        self.barrier.wait()
        messages = self._messages.copy()
        self.barrier.wait()
        return messages

    def run(self, body, timeout=60):
        def run_rank(rank):
            enter_gpu(rank)
            transport = SimpleNamespace(
                rank=rank, size=self.size, all_gather=lambda message: self.all_gather(rank, message)
            )
            body(_cuda.CudaWorld(transport, torch.device("cuda", rank), timeout))
            self.barrier.wait()

        for rank in range(1, self.size):
            threading.Thread(target=run_rank, args=[rank], daemon=True).start()
        run_rank(0)
