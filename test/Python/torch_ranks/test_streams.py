"""What only GPUs show: calls follow PyTorch's current stream, and never wait."""

import pytest
import shardroute.torch as sr
import torch
from layouts import On, numbers
from torch.distributed.tensor import Shard


def test_a_call_follows_the_work_on_each_stream(mesh):
    rows = On(mesh, Shard(0))
    whole, index = numbers(64, 8), torch.randperm(64)
    table, positions = rows.cut(whole), rows.cut(index)
    sr.getitem(table, positions)
    for stream in (torch.cuda.Stream(), torch.cuda.Stream()):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(2 * 10**9)
            found = sr.getitem(table + 1, positions)
            assert not stream.query()
            rows.check(found, whole[index] + 1)


def test_a_bad_position_surfaces_at_the_check(mesh):
    rows = On(mesh, Shard(0))
    sr.getitem(rows.cut(numbers(8)), rows.cut(torch.arange(8) + 1))
    with pytest.raises(IndexError, match="position 8 is out of range for extent 8"):
        sr.check()
