"""distribute, and the gradient that returns to the source."""

import pytest
import shardroute.torch as sr
import torch
from layouts import Blocks, On, Zigzag, numbers, ragged, rank, ranks
from torch.distributed.tensor import Replicate, Shard


def round_trip(layout, *arguments, **keywords):
    whole, cotangent, src = numbers(5, 11), numbers(5, 11), ranks() - 1
    given = whole.clone().requires_grad_() if rank() == src else None
    part = sr.distribute(given, *arguments, src=src, **keywords)
    layout.check(part.detach(), whole)
    part.backward(layout.cut(cotangent))
    if rank() == src:
        torch.testing.assert_close(given.grad, cotangent)


@pytest.mark.parametrize("placement", [Shard(0), Shard(1), Replicate()], ids=str)
def test_to_a_dtensor(mesh, placement):
    round_trip(On(mesh, placement), mesh, [placement])


def test_to_ragged_blocks():
    round_trip(Blocks(ragged(11), 1), dim=-1, sizes=ragged(11))


def test_to_zigzag():
    round_trip(Zigzag(1), dim=1, zigzag=True)


def test_integers_in_even_blocks_whatever_the_others_give(mesh):
    part = sr.distribute(torch.arange(4) if rank() == 0 else torch.empty(9, 9), mesh)
    On(mesh, Shard(0)).check(part, torch.arange(4))


def test_a_scalar(mesh):
    assert sr.distribute(torch.tensor(7.0 + rank()), mesh, [Replicate()]).to_local() == 7
