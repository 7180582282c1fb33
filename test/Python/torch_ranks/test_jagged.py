"""jagged_all_to_all against a loop over all ranks' bags."""

import pytest
import shardroute.torch as sr
import torch
import torch.nn.functional as F
from layouts import numbers, ragged, rank, ranks

FEATURES, SAMPLES, ROOM = 5, 3, 48


def batch():
    """The lengths, ids and weights of all ranks."""
    lengths = torch.randint(4, (ranks(), FEATURES, SAMPLES))
    return lengths, torch.randint(10, (ranks(), ROOM)), numbers(ranks(), ROOM)


def arrivals(lengths, owner):
    """The offsets that an owner gets, and where its entries lie among those of all ranks."""
    starts = F.pad(lengths.flatten(1).cumsum(1), (1, 0))
    features = torch.arange(FEATURES).split(ragged(FEATURES))[owner].tolist()
    places = [
        sender * ROOM + place
        for feature in features
        for sender in range(ranks())
        for place in range(
            starts[sender, feature * SAMPLES], starts[sender, (feature + 1) * SAMPLES]
        )
    ]
    offsets = F.pad(lengths[:, features].transpose(0, 1).flatten().cumsum(0), (1, 0))
    return offsets, torch.tensor(places, dtype=torch.int64)


def padded(tensor, size, value):
    return F.pad(tensor, (0, size - len(tensor)), value=value)


@pytest.mark.parametrize("capacity", [None, 45])
def test_ids_reach_their_owners(capacity):
    lengths, ids, weights = batch()
    offsets, places = arrivals(lengths, rank())
    room = ranks() * (capacity or ROOM)
    found = sr.jagged_all_to_all(
        lengths[rank()], ids[rank()], ragged(FEATURES), weights=weights[rank()], capacity=capacity
    )
    moved = padded(ids.flatten()[places], room, -1), padded(weights.flatten()[places], room, 0)
    torch.testing.assert_close(found, (offsets, *moved))


def test_ids_become_rows_of_the_stacked_tables():
    lengths = torch.ones(FEATURES, 1, dtype=torch.int32)
    owned = ragged(FEATURES)[rank()]
    _, ids, weights = sr.jagged_all_to_all(
        lengths, torch.full((FEATURES,), rank()), ragged(FEATURES), rows=[10] * FEATURES
    )
    expected = [10 * feature + sender for feature in range(owned) for sender in range(ranks())]
    assert (ids[: len(expected)].tolist(), weights) == (expected, None)


def test_weights_get_their_gradients_back():
    lengths, ids, weights = batch()
    cotangents = numbers(ranks(), ranks() * ROOM)
    expected = torch.zeros(ranks() * ROOM)
    for owner in range(ranks()):
        places = arrivals(lengths, owner)[1]
        expected[places] = cotangents[owner, : len(places)]

    own = weights[rank()].requires_grad_()
    _, _, moved = sr.jagged_all_to_all(lengths[rank()], ids[rank()], ragged(FEATURES), weights=own)
    places = arrivals(lengths, rank())[1]
    torch.testing.assert_close(moved, padded(weights.flatten()[places], ranks() * ROOM, 0))
    moved.backward(cotangents[rank()])
    torch.testing.assert_close(own.grad, expected.view(ranks(), ROOM)[rank()])
