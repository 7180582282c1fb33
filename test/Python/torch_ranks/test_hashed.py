"""Tables whose rows a hash deals out."""

import pytest
import shardroute.torch as sr
import torch
import torch.nn.functional as F
from layouts import Blocks, Hashed, compare, numbers, ragged, rank, ranks
from test_distribute import round_trip


def test_distribute():
    round_trip(Hashed(1), dim=1, hashed=True)
    own = sr.distribute(torch.arange(50), hashed=True)
    assert (own // ranks()).tolist() == list(range(len(range(rank(), 50, ranks()))))


def test_lookups_adds_and_bags():
    own = Blocks(ragged(12))
    table, ids = (numbers(23, 4), Hashed()), (torch.randint(23, (12, 2)), own)
    compare(lambda t, i: sr.getitem(t, i, hashed=True), lambda t, i: t[i], [table, ids], own)
    compare(
        lambda t, i: sr.embedding_bag(i, t, hashed=True),
        lambda t, i: F.embedding_bag(i, t),
        [table, ids],
        own,
    )
    compare(
        lambda t, i, s: sr.index_add(t, 0, i, s, hashed=True),
        lambda t, i, s: t.index_add(0, i, s),
        [table, (torch.randint(23, (12,)), own), (numbers(12, 4), own)],
        Hashed(),
    )


def test_a_marked_table_is_not_taken_for_another_kind():
    if ranks() == 1:
        pytest.skip("one rank has the whole table under any placement")
    whole, index = numbers(9, 2), torch.tensor([4])
    with pytest.raises(ValueError, match=r"with hashed=True along .* but must be in blocks"):
        sr.getitem(sr.distribute(whole, hashed=True).clone(), index)
    with pytest.raises(ValueError, match=r"in blocks along .* but must be with hashed=True"):
        sr.getitem(sr.distribute(whole), index, hashed=True)
