"""The traffic of the ops, as a picture."""

import re

import pytest
import shardroute.torch as sr
import torch
from layouts import rank, ranks
from shardroute import Options


@pytest.mark.parametrize("share_memory", [True, False])
def test_a_lookup_in_the_next_rank_and_its_backward(configure, share_memory):
    configure(share_memory=share_memory)
    table = torch.ones(2, 5, requires_grad=True)
    index = torch.tensor([2 * ((rank() + 1) % ranks())])
    with sr.world().draw_traffic() as picture:
        sr.getitem(table, index, options=Options(strategy="bucketed")).sum().backward()

    cell = r"<rect[^>]*><title>rank (\d) to rank (\d): (\d+) bytes"
    drawn = {
        figure.partition("<")[0]: {tuple(map(int, found)) for found in re.findall(cell, figure)}
        for figure in picture.svg.split('"bold">')
    }
    pairs = [(asker, (asker + 1) % ranks()) for asker in range(ranks())]
    assert drawn["ask"] == {(asker, owner, 4) for asker, owner in pairs}
    assert drawn["fetch"] == {(owner, asker, 5 * 4) for asker, owner in pairs}
    assert drawn["push"] == {(asker, owner, 5 * 4) for asker, owner in pairs}
    assert "total, sum of 3" in drawn
