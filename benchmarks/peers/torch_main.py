"""Times the PyTorch lookups."""

import statistics
import textwrap
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from workloads import Array

from peers.job import Job
from peers.torch_lookups import CountedLookup, DTensorLookup, Lookup, PaddedLookup, dtensor_forms
from peers.torch_ranks import RANKS, largest, run_ranks, seconds


def own_part(job: Job, name: str) -> Array:
    return np.split(job.tensor(name), RANKS)[int(dist.get_rank())]


def failure_of(error: Exception) -> str:
    return f"fails {type(error).__name__}: {textwrap.shorten(str(error).partition(':')[0], 72)}"


def _median_seconds(job: Job, step: str, call: Callable[[], Tensor]) -> float:
    differs = not np.array_equal(call().detach().numpy().ravel(), own_part(job, step).ravel())
    if largest([differs])[0]:
        raise ValueError("the result differs from numpy's")
    return statistics.median(seconds(call, job.calls_at(seconds(call, 1)[0])))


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
            outcome = failure_of(error)
        yield f"{step} {contender} {variant} {outcome}"


def _time_lookups(job: Job) -> Iterator[str]:
    shard, index, gradient = (
        torch.tensor(own_part(job, name)) for name in ("table", "index", "gradient")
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


if __name__ == "__main__":
    run_ranks(partial(_time_lookups, Job.from_arguments()))
