"""Times small cached calls of `shardroute.torch`, one after another."""

import statistics
import timeit
from collections.abc import Iterator
from functools import partial

import shardroute.torch as sr
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

from peers.job import Job
from peers.torch_main import own_part
from peers.torch_ranks import RANKS, largest, require_on_all_ranks, run_ranks

BATCHES = 9


def _time_calls(job: Job) -> Iterator[str]:
    shard, index, rows = (torch.tensor(own_part(job, n)) for n in ("table", "index", "gather"))
    mesh = init_device_mesh("cpu", (RANKS,))
    table, positions = (DTensor.from_local(each, mesh, [Shard(0)]) for each in (shard, index))
    variants = {
        "local": (shard, index),
        "local+gradient": (shard.clone().requires_grad_(), index),
        "dtensor": (table, positions),
        "dtensor+gradient": (table.clone().requires_grad_(), positions),
    }
    for name, tensors in variants.items():
        call = partial(sr.getitem, *tensors)
        found = call()
        require_on_all_ranks(torch.equal(getattr(found, "to_local", found.detach)(), rows))
        batches = largest(timeit.repeat(call, number=job.calls, repeat=BATCHES))
        yield f"call {name} getitem {1e6 * statistics.median(batches) / job.calls}"


if __name__ == "__main__":
    run_ranks(partial(_time_calls, Job.from_arguments()))
