"""The padded strategy in PyTorch: one single-threaded process for each rank, on gloo."""

import ctypes
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor


class PaddedLookup:
    """One rank's side of table[index], where both are cut as torch.chunk cuts them.

    Buffers are made once, as ShardRoute's workspace is. Positions are not checked.
    """

    def __init__(self, table: Tensor, index: Tensor) -> None:
        self.ranks, rank = dist.get_world_size(), dist.get_rank()
        shards, batches = table.chunk(self.ranks), index.chunk(self.ranks)
        self.shard, self.ids = shards[rank].clone(), batches[rank].clone().view(-1)
        self.block, self.first = len(shards[0]), rank * len(shards[0])
        self.everyones = [batch.numel() for batch in batches]
        self.own = [len(self.ids)] * self.ranks

        rows, width = self.shard.shape
        self.lanes = torch.arange(len(self.ids))
        self.requests = torch.empty(index.numel(), dtype=torch.int64)
        self.at_owner = torch.empty(index.numel(), width)
        self.at_asker = torch.empty(self.ranks * len(self.ids), width)
        self.rows = torch.empty(len(self.ids), width)
        # What other ranks own is added to one spare row, which is cheaper than masking it.
        self.sums = {
            t: torch.empty(rows + 1, width, dtype=t) for t in (torch.float32, torch.float64)
        }
        self.narrowed = torch.empty(rows, width)

    def route(self) -> Tensor:
        """All ranks' requests, as rows of this shard, which most of them are outside of."""
        dist.all_to_all_single(self.requests, self.ids.repeat(self.ranks), self.everyones, self.own)
        return self.requests.sub_(self.first)

    def gather(self) -> Tensor:
        rows = self.route().clamp_(0, len(self.shard) - 1)
        torch.index_select(self.shard, 0, rows, out=self.at_owner)
        dist.all_to_all_single(self.at_asker, self.at_owner, self.own, self.everyones)
        answers = (self.ids // self.block).mul_(len(self.ids)).add_(self.lanes)
        return torch.index_select(self.at_asker, 0, answers, out=self.rows)

    def adjoint(self, gradient: Tensor, accumulator: torch.dtype) -> Tensor:
        spare = len(self.shard)
        rows = self.route().clamp_(-1, spare).remainder_(spare + 1)
        self.at_asker.view(self.ranks, *gradient.shape).copy_(gradient)
        dist.all_to_all_single(self.at_owner, self.at_asker, self.everyones, self.own)
        sums = self.sums[accumulator].zero_().index_add_(0, rows, self.at_owner.to(accumulator))
        return sums[:spare] if accumulator == torch.float32 else self.narrowed.copy_(sums[:spare])


def _median_us(call: Callable[[], Tensor], wanted: Tensor, calls: int) -> float:
    if not torch.equal(call(), wanted):
        raise AssertionError("PyTorch's result differs from numpy's")
    times = torch.empty(calls, dtype=torch.float64)
    for number in range(calls):
        dist.barrier()
        start = time.perf_counter()
        call()
        times[number] = time.perf_counter() - start
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(statistics.median(times.tolist())) * 1e6


def _run_rank(rank: int, ranks: int, folder: Path, calls: int) -> None:
    # Temporaries should not pay for page faults, so glibc must keep what is freed.
    m_trim_threshold, m_mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(m_trim_threshold, -1)
    ctypes.CDLL(None).mallopt(m_mmap_max, 0)
    torch.set_num_threads(1)
    # gloo greets on standard output, which belongs to the table.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    store = dist.FileStore(str(folder / "store"), ranks)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks)

    def load(name: str) -> Tensor:
        return torch.from_numpy(np.load(folder / f"{name}.npy"))

    def own_rows(name: str) -> Tensor:
        return load(name).chunk(ranks)[rank].flatten(0, -2).clone()

    lookup = PaddedLookup(load("table"), load("index"))
    gradient, summed = own_rows("gradient"), own_rows("summed")
    times = [
        _median_us(lookup.gather, own_rows("gathered"), calls),
        _median_us(lambda: lookup.adjoint(gradient, torch.float64), summed, calls),
        _median_us(lambda: lookup.adjoint(gradient, torch.float32), summed, calls),
    ]
    if rank == 0:
        np.save(folder / "torch_times.npy", times)
    dist.destroy_process_group()


def time_torch(folder: Path, ranks: int, calls: int) -> list[float]:
    """Microseconds for the gather, the adjoint in f64, and the adjoint in f32."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    (folder / "store").unlink(missing_ok=True)
    torch.multiprocessing.spawn(_run_rank, (ranks, folder, calls), nprocs=ranks)
    return [float(figure) for figure in np.load(folder / "torch_times.npy")]
