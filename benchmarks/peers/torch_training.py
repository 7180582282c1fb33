"""Times two steps in turn: `torch_training CONTEST SHRINK ROUNDS`. Prints their microseconds."""

import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import shardroute.torch as sr
import torch
import torch.distributed as dist
from rounds import best_of
from torch import nn
from torch.distributed.tensor import DeviceMesh, DTensor, Replicate, Shard, init_device_mesh
from workloads import ON_TWO_RANKS

from peers.torch_ranks import RANKS, largest, median_seconds, require_on_all_ranks, run_ranks

Step = Callable[[], object]
SHAPES = 250


def _shapes(mesh: DeviceMesh, shrink: int) -> tuple[Step, Step]:
    """The table and the index grow with each step. The known shapes are those in the middle."""
    rows, counter = 25_000 // shrink, itertools.count()
    table = torch.zeros(rows + 4 * SHAPES, 64)

    def step(more: int) -> None:
        block = table[: rows + 3 * more].requires_grad_()
        sr.getitem(block, torch.randint(RANKS * rows, (rows // 3 + 5 * more,))).sum().backward()

    return lambda: step(next(counter)), partial(step, SHAPES // 2)


def _adagrad(mesh: DeviceMesh, shrink: int) -> tuple[Step, Step]:
    rows = 4_000_000 // shrink
    ours = sr.nn.Embedding(rows, 32, sparse=True, mesh=mesh)

    def step(table: nn.Module, optimizer: torch.optim.Optimizer, ids: int) -> None:
        optimizer.zero_grad()
        table(torch.randint(rows, (ids,))).sum().backward()
        optimizer.step()

    sharded = partial(step, ours, sr.optim.Adagrad(ours.parameters()), 4096 // RANKS)
    if dist.get_rank() > 0:
        return sharded, lambda: None
    plain = nn.Embedding(rows, 32, sparse=True)
    return sharded, partial(step, plain, torch.optim.Adagrad(plain.parameters()), 4096)


def _write(mesh: DeviceMesh, shrink: int) -> tuple[Step, Step]:
    sr.intercept()
    at, row = (
        DTensor.from_local(x, mesh, [Replicate()]) for x in (torch.tensor([5]), torch.ones(1, 1024))
    )
    large, small = (
        DTensor.from_local(torch.zeros(n // RANKS, 1024), mesh, [Shard(0)]) for n in (32_768, 64)
    )
    return lambda: large.index_put_((at,), row), lambda: small.index_put_((at,), row)


def _mesh(mesh: DeviceMesh, shrink: int) -> tuple[Step, Step]:
    """Both take the same ShardTensors, and route the index anew in each step."""
    from physicsnemo.domain_parallel import ShardTensor, register_custom_ops

    # Its import does so only if there is a GPU.
    register_custom_ops()

    workload = ON_TWO_RANKS["mesh"](shrink)
    wholes = (
        torch.rand(workload.rows, 3),
        torch.tensor(workload.index),
        torch.ones(*workload.index.shape, 3),
    )
    points, cells, cotangent = (
        ShardTensor.from_local(each.chunk(RANKS)[dist.get_rank()], mesh, (Shard(0),), "infer")
        for each in wholes
    )
    points = points.detach().requires_grad_()

    def step(look_up: Callable[[Any, Any], Any]) -> list[Any]:
        points.grad = None
        (corners := look_up(points, cells)).backward(cotangent)
        return [corners.to_local(), points.grad.to_local()]

    both = partial(step, sr.getitem), partial(step, lambda table, index: table[index])
    require_on_all_ranks(all(map(torch.equal, both[0](), both[1]())))
    return both


def _dlrm(optimizer: str, mesh: DeviceMesh, shrink: int) -> tuple[Step, Step]:
    from peers.torchrec_dlrm import steps

    return steps(optimizer, mesh, shrink)


CONTESTS: dict[str, Callable[[DeviceMesh, int], tuple[Step, Step]]] = {
    "shapes": _shapes,
    "adagrad": _adagrad,
    "write": _write,
    "mesh": _mesh,
    "dlrm_sgd": partial(_dlrm, "SGD"),
    "dlrm_adagrad": partial(_dlrm, "Adagrad"),
}


def _megabytes() -> float:
    fields = dict(
        line.split()[:2] for line in Path("/proc/self/smaps_rollup").read_text().splitlines()
    )
    return (int(fields["Anonymous:"]) + int(fields["Pss_Shmem:"])) / 1000


def _compete(name: str, shrink: int, rounds: int) -> Iterator[str]:
    torch.manual_seed(dist.get_rank())
    steps = CONTESTS[name](init_device_mesh("cpu", (RANKS,)), shrink)
    for step in steps * 3:
        step()
    before, calls = _megabytes(), {"shapes": SHAPES // rounds, "write": 200}.get(name, 15)
    times = best_of(
        rounds, {str(n): partial(median_seconds, step, calls) for n, step in enumerate(steps)}
    )
    yield from (str(1e6 * each) for each in times.values())
    if name == "shapes":
        yield str(largest([_megabytes() - before])[0])


if __name__ == "__main__":
    run_ranks(partial(_compete, sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
