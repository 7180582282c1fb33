"""Trains a DLRM, with its tables cut between the ranks and the rest under DDP.

    torchrun --nproc-per-node 2 dlrm.py --checkpoint FOLDER

It goes on from the checkpoint if there is one, on any number of ranks, and saves one at the end.
With --check, each rank also trains the plain model alone from the start, and compares the losses.
"""

import argparse
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.tensor import init_device_mesh
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

TABLE_ROWS, WIDTH, DENSE, SAMPLES = (100_000, 30_000, 1000, 10), 16, 13, 512

Bags = tuple[Tensor, Tensor]
"""A feature's ids, and the offset of each sample among them."""


class DLRM(nn.Module):
    """After Naumov et al., "Deep learning recommendation model for personalization", 2019."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.EmbeddingBag(n, WIDTH, sparse=True) for n in TABLE_ROWS)
        self.bottom = nn.Sequential(nn.Linear(DENSE, 64), nn.SiLU(), nn.Linear(64, WIDTH))
        products = (len(TABLE_ROWS) + 1) ** 2
        self.top = nn.Sequential(nn.Linear(WIDTH + products, 64), nn.SiLU(), nn.Linear(64, 1))

    def forward(self, dense: Tensor, features: Sequence[Bags]) -> Tensor:
        own = self.bottom(dense)
        pooled = [table(*bags) for table, bags in zip(self.tables, features, strict=True)]
        vectors = torch.stack([own, *pooled], 1)
        products = (vectors @ vectors.mT).flatten(1) / WIDTH
        return self.top(torch.cat([own, products], 1)).squeeze(1)  # type: ignore[no-any-return]


def batch(step: int, share: Tensor, device: str) -> tuple[Tensor, list[Bags], Tensor]:
    """Those samples of made-up clicks. A few ids are hot, and bags have 0 to 7 of them."""
    generator = torch.Generator().manual_seed(step)
    dense, features = torch.randn(SAMPLES, DENSE, generator=generator)[share], []
    for rows in TABLE_ROWS:
        ids = (rows ** torch.rand(SAMPLES, 8, generator=generator)[share]).long() - 1
        lengths = torch.randint(8, (SAMPLES,), generator=generator)[share]
        used = ids[torch.arange(8) < lengths[:, None]]
        features.append((used.to(device), (lengths.cumsum(0) - lengths).to(device)))
    clicks = dense[:, 0] + ids[:, 0] % 2 > 0.5
    return dense.to(device), features, clicks.float().to(device)


def train(
    model: nn.Module, optimizer: Optimizer, steps: Iterable[int], share: Tensor, device: str
) -> Iterator[Tensor]:
    for step in steps:
        dense, features, clicks = batch(step, share, device)
        optimizer.zero_grad()
        total = F.binary_cross_entropy_with_logits(model(dense, features), clicks, reduction="sum")
        yield total.detach()
        # DDP takes the mean over the ranks, which may have unequal shares.
        ranks = dist.get_world_size() if isinstance(model, DistributedDataParallel) else 1
        (total * ranks / SAMPLES).backward()
        optimizer.step()


def state_of(model: nn.Module, optimizer: Optimizer, steps: int) -> dict[str, Any]:
    weights, sums = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": sums, "steps": steps}


def make_model() -> DLRM:
    torch.manual_seed(0)
    return DLRM()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--hashed", action="store_true", help="for many nodes")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,cuda:nccl" if options.device == "cuda" else "gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    mesh = init_device_mesh(options.device, (ranks,))

    sharded = sr.nn.shard_embeddings(make_model(), mesh, hashed=options.hashed)
    model = DistributedDataParallel(sharded.to(options.device))
    adagrad: dict[str, Any] = {"lr": 0.05, "initial_accumulator_value": 0.01}
    optimizer, first = sr.optim.Adagrad(model.parameters(), **adagrad), 0
    if options.checkpoint and (options.checkpoint / ".metadata").exists():
        dcp.load(state := state_of(model, optimizer, 0), checkpoint_id=options.checkpoint)
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        first = state["steps"]

    end, everyone = first + options.steps, torch.arange(SAMPLES)
    share, losses, start = everyone.tensor_split(ranks)[rank], [], time.perf_counter()
    for step, total in enumerate(
        train(model, optimizer, range(first, end), share, options.device), first + 1
    ):
        dist.all_reduce(total := total.clone())
        losses.append(float(total) / SAMPLES)
        if rank == 0:
            print(
                f"step {step}/{end}: loss {losses[-1]:.5f}, {time.perf_counter() - start:.1f} s, "
                f"{sr.traffic().bytes_sent:,} bytes of rows sent"
            )
    sr.check()
    if options.checkpoint:
        dcp.save(state_of(model, optimizer, end), checkpoint_id=options.checkpoint)

    if options.check:
        plain = make_model()
        alone = train(
            plain, torch.optim.Adagrad(plain.parameters(), **adagrad), range(end), everyone, "cpu"
        )
        wanted = [float(total) / SAMPLES for total in alone]
        torch.testing.assert_close(losses, wanted[first:], rtol=1e-4, atol=0)
        print(f"rank {rank}: the losses equal those of one process")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
