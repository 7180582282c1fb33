"""Two ranks train, and then start again with a third. It is a script for three ranks."""

import os
import sys

import shardroute.torch as sr
import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
look = torch.compile(sr.getitem, backend="aot_eager", fullgraph=True)
for size in (2, 3):
    if rank < size:
        store = f"file://{sys.argv[1]}/store-{size}"
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size)
        assert look(torch.arange(4) + 4 * rank, torch.tensor([-1])) == 4 * size - 1
        dist.destroy_process_group()
print("restarted")
