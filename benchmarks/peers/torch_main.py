"""Times the PyTorch lookups, with one single-threaded process for each rank, on gloo."""

import os
import statistics
import sys
import tempfile
import textwrap
import timeit
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from workloads import Array

from peers.job import Job
from peers.torch_lookups import CountedLookup, DTensorLookup, Lookup, PaddedLookup, dtensor_forms

RANKS = 2


def _own_part(job: Job, name: str) -> Array:
    return np.split(job.tensor(name), RANKS)[int(dist.get_rank())]


def _largest(values: list[float]) -> list[float]:
    tensor = torch.tensor(values, dtype=torch.float64)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return list(tensor.tolist())


def _median_seconds(job: Job, step: str, call: Callable[[], Tensor]) -> float:
    def seconds(calls: int) -> list[float]:
        return _largest(timeit.repeat(call, setup=dist.barrier, number=1, repeat=calls))

    differs = not np.array_equal(call().detach().numpy().ravel(), _own_part(job, step).ravel())
    if _largest([differs])[0]:
        raise ValueError("the result differs from numpy's")
    return statistics.median(seconds(job.calls_at(seconds(1)[0])))


def _time_steps(
    job: Job, contender: str, variant: str, lookup: Lookup, gradient: Tensor
) -> Iterator[str]:
    steps = [step for step in ("gather", "adjoint") if job.wants(step, contender, variant)]
    if steps == ["adjoint"]:
        lookup.gather()
    for step in steps:
        call = lookup.gather if step == "gather" else partial(lookup.adjoint, gradient)
        try:
            outcome = str(1e6 * _median_seconds(job, step, call))
        except Exception as error:
            # That DTensor cannot do something is a finding. In the others it is our mistake.
            if contender != "dtensor":
                raise
            gist = textwrap.shorten(str(error).partition(":")[0], 72)
            outcome = f"fails {type(error).__name__}: {gist}"
        yield f"{step} {contender} {variant} {outcome}"


def _time_lookups(job: Job) -> Iterator[str]:
    shard, index, gradient = (
        torch.tensor(_own_part(job, name)) for name in ("table", "index", "gradient")
    )
    mesh = init_device_mesh("cpu", (RANKS,))
    makers: dict[tuple[str, str], Callable[[], Lookup]] = {
        ("counted", "all_to_all"): partial(CountedLookup, shard, index, job.invariant),
        ("padded", "all_to_all"): partial(PaddedLookup, shard, index, job.invariant),
    }
    for name, form in dtensor_forms(len(shard), index.numel()).items():
        makers["dtensor", name] = partial(DTensorLookup, shard, index, mesh, form)
    # Each is made in its turn, so that only one holds buffers.
    for (contender, variant), make in makers.items():
        yield from _time_steps(job, contender, variant, make(), gradient)


def _run_rank(rank: int, job: Job, store: str) -> None:
    torch.set_num_threads(1)
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as output:
        # gloo greets on standard output, which belongs to the figures.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        dist.init_process_group("gloo", f"file://{store}", timedelta(minutes=2), RANKS, rank)
        for line in _time_lookups(job):
            if rank == 0:
                print(line, file=output)
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Forked ranks need not import PyTorch again, which takes longer than most of the timing.
        arguments = (Job.from_arguments(), f"{folder}/store")
        torch.multiprocessing.start_processes(_run_rank, arguments, RANKS, start_method="fork")


if __name__ == "__main__":
    main()
