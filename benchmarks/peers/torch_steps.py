"""Times a lookup with its backward on DTensors, by ShardRoute and in PyTorch's spellings."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import shardroute.torch as sr
import torch
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Shard
from torch.nn.functional import embedding

from peers.job import Job
from peers.torch_lookups import DTensorLookup, Form, dtensor_forms
from peers.torch_main import failure_of, own_part
from peers.torch_ranks import RANKS, require_on_all_ranks, run_ranks, seconds


def _in_the_whole_table(
    look_up: Callable[[Tensor, Tensor], Tensor], table: DTensor, index: DTensor
) -> DTensor:
    """Spares the lookup DTensor's dispatch."""
    rows = look_up(table.full_tensor(grad_placements=[Partial()]), index.to_local())
    return DTensor.from_local(rows, table.device_mesh, [Shard(0)])


def _selected(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(*index.shape, -1)


def _spellings(rows: int, requests: int) -> dict[str, Form]:
    return {
        **dtensor_forms(rows, requests),
        "index_select": _selected,
        "embedding(index,table)": lambda table, index: embedding(index, table),
        "full_tensor().index_select": partial(_in_the_whole_table, _selected),
    }


def _median_seconds(job: Job, lookup: DTensorLookup, gradient: Tensor) -> float:
    def step() -> tuple[Tensor, Tensor]:
        return lookup.gather(), lookup.adjoint(gradient)

    require_on_all_ranks(
        all(
            torch.equal(found, torch.tensor(own_part(job, name)))
            for found, name in zip(step(), ("gather", "adjoint"), strict=True)
        )
    )
    return statistics.median(seconds(step, job.calls_at(seconds(step, 1)[0])))


def _time_steps(job: Job) -> Iterator[str]:
    shard, index, gradient = (
        torch.tensor(own_part(job, name)) for name in ("table", "index", "gradient")
    )
    mesh = init_device_mesh("cpu", (RANKS,))
    planned = sr.plan(DTensor.from_local(index, mesh, [Shard(0)])) if job.invariant else None
    forms = {("dtensor", n): form for n, form in _spellings(len(shard), index.numel()).items()}
    forms["ours", "getitem"] = lambda table, index: sr.getitem(table, planned or index)
    for (contender, variant), form in forms.items():
        if not job.wants("step", contender, variant):
            continue
        try:
            lookup = DTensorLookup(shard, index, mesh, form)
            outcome = str(1e6 * _median_seconds(job, lookup, gradient))
        except Exception as error:
            if contender == "ours":
                raise
            outcome = failure_of(error)
        yield f"step {contender} {variant} {outcome}"


if __name__ == "__main__":
    run_ranks(partial(_time_steps, Job.from_arguments()))
