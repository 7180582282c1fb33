"""Checks one lookup between hosts, and then repeats it for ever."""

import pytest
import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
whole, index = torch.arange(24.0).reshape(8, 3), torch.tensor([7, 0, 3, 4])
table = whole.chunk(2)[dist.get_rank()]

with pytest.raises(ValueError, match="cannot map each other's memory"):
    sr.getitem(table, index, options=shardroute.Options(strategy="direct"))
assert torch.equal(sr.getitem(table, index), whole[index])
print("looked up", flush=True)
while True:
    sr.getitem(table, index)
