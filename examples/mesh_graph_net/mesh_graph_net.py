"""Trains a MeshGraphNet on meshes of varying size, with nodes and edges cut between the ranks.

    torchrun --nproc-per-node 2 mesh_graph_net.py

The model is plain PyTorch. With --check, each rank also trains it alone, and compares the losses.
"""

import argparse
import copy
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

import shardroute.torch as sr
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.tensor import (
    DeviceMesh,
    Shard,
    distribute_module,
    distribute_tensor,
    init_device_mesh,
)

WIDTH, LAYERS = 32, 3


class Sample(NamedTuple):
    positions: Tensor
    field: Tensor
    senders: Tensor
    receivers: Tensor
    target: Tensor


def mlp(inputs: int, outputs: int = WIDTH) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs))


class MeshGraphNet(nn.Module):
    """After Pfaff et al., "Learning mesh-based simulation with graph networks", 2021."""

    def __init__(self) -> None:
        super().__init__()
        self.encode_nodes, self.encode_edges, self.decode = mlp(1), mlp(2), mlp(WIDTH, 1)
        self.on_edges = nn.ModuleList(mlp(3 * WIDTH) for _ in range(LAYERS))
        self.on_nodes = nn.ModuleList(mlp(2 * WIDTH) for _ in range(LAYERS))

    def forward(
        self, positions: Tensor, field: Tensor, senders: Tensor, receivers: Tensor
    ) -> Tensor:
        nodes = self.encode_nodes(field)
        edges = self.encode_edges(positions[senders] - positions[receivers])
        for on_edges, on_nodes in zip(self.on_edges, self.on_nodes, strict=True):
            edges = edges + on_edges(torch.cat([edges, nodes[senders], nodes[receivers]], 1))
            received = torch.zeros_like(nodes).index_add_(0, receivers, edges)
            nodes = nodes + on_nodes(torch.cat([nodes, received], 1))
        return self.decode(nodes)  # type: ignore[no-any-return]


def samples(steps: int) -> Iterator[Sample]:
    """Jittered grids of triangles, each of another size. The target is one step of diffusion."""
    generator = torch.Generator().manual_seed(0)
    for _ in range(steps):
        rows, columns = torch.randint(20, 50, (2,), generator=generator).tolist()
        grid = torch.arange(rows * columns).view(rows, columns)
        starts = torch.cat([each.flatten() for each in (grid[:-1], grid[:, :-1], grid[:-1, :-1])])
        ends = torch.cat([each.flatten() for each in (grid[1:], grid[:, 1:], grid[1:, 1:])])
        receivers, order = torch.cat([starts, ends]).sort(stable=True)
        senders = torch.cat([ends, starts])[order]
        positions = torch.stack([grid // columns, grid % columns], -1).view(-1, 2).float()
        positions += 0.3 * torch.rand(positions.shape, generator=generator)
        field = torch.randn(len(positions), 1, generator=generator)
        target = field.index_add(0, receivers, field[senders] - field[receivers], alpha=0.1)
        yield Sample(positions, field, senders, receivers, target)


def train(model: nn.Module, steps: int, mesh: DeviceMesh | None = None) -> Iterator[float]:
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for sample in samples(steps):
        *inputs, target = [
            distribute_tensor(each, mesh, [Shard(0)], src_data_rank=None) if mesh else each
            for each in sample
        ]
        optimizer.zero_grad()
        loss = (model(*inputs) - target).square().sum() / target.shape[0]
        loss.backward()
        optimizer.step()
        yield float((loss.full_tensor() if mesh else loss).detach())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,cuda:nccl" if options.device == "cuda" else "gloo")
    mesh = init_device_mesh(options.device, (dist.get_world_size(),))
    sr.intercept()

    torch.manual_seed(0)
    plain, losses, start = MeshGraphNet(), [], time.perf_counter()
    model = distribute_module(copy.deepcopy(plain), mesh)
    for step, loss in enumerate(train(model, options.steps, mesh), 1):
        losses.append(loss)
        if dist.get_rank() == 0:
            print(
                f"step {step}/{options.steps}: loss {loss:.5f}, "
                f"{time.perf_counter() - start:.1f} s, "
                f"{sr.traffic().bytes_sent:,} bytes of rows sent"
            )
    sr.check()
    if options.check:
        torch.testing.assert_close(losses, list(train(plain, options.steps)), rtol=1e-3, atol=0)
        print(f"rank {dist.get_rank()}: the losses equal those of one process")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
