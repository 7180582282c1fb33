"""Checks a lookup between hosts and its gradient, and then repeats the lookup for ever."""

import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
whole, index = torch.arange(24.0).reshape(8, 3), torch.tensor([7, 0, 3, 4, 7])
gradient = ranks * torch.bincount(index)[:, None].expand(8, 3).float()

for strategy in ("direct", "bucketed", "auto"):
    table = whole.chunk(ranks)[rank].clone().requires_grad_()
    rows = sr.getitem(table, index, options=shardroute.Options(strategy=strategy))
    rows.sum().backward()
    assert torch.equal(rows, whole[index])
    assert torch.equal(table.grad, gradient.chunk(ranks)[rank])
print("looked up", flush=True)
while True:
    sr.getitem(table.detach(), index, options=shardroute.Options(strategy="direct"))
