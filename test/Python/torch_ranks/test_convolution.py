"""causal_conv1d against PyTorch's conv1d on the whole sequence."""

import pytest
import shardroute.torch as sr
import torch
import torch.nn.functional as F
from layouts import Blocks, Everywhere, On, Zigzag, compare, numbers, ragged, ranks
from torch.distributed.tensor import Replicate, Shard


def whole_convolution(dilation=1, groups=1):
    def convolve(signal, weight, bias=None):
        padded = F.pad(signal, (dilation * (weight.shape[2] - 1), 0))
        return F.conv1d(padded, weight, bias, dilation=dilation, groups=groups)

    return convolve


@pytest.mark.parametrize(
    ("length", "weight", "groups", "dilation", "stated"),
    [(24, (4, 1, 3), 4, 1, False), (17, (3, 4, 2), 1, 5, True), (4, (6, 2, 7), 2, 1, False)],
    ids=["depthwise", "dense", "wider-than-the-sequence"],
)
def test_on_zigzag_shards(length, weight, groups, dilation, stated):
    arguments = [
        (numbers(2, 4, length), Zigzag(2)),
        (numbers(*weight), Everywhere()),
        (numbers(weight[0]), Everywhere()),
    ]
    keywords = {
        "zigzag": True,
        "dilation": dilation,
        "groups": groups,
        "length": length if stated else None,
    }
    compare(
        lambda *tensors: sr.causal_conv1d(*tensors, **keywords),
        whole_convolution(dilation, groups),
        arguments,
        Zigzag(2),
    )


def test_on_blocks_of_any_size():
    layout = Blocks(ragged(11), 2)
    compare(
        lambda *tensors: sr.causal_conv1d(*tensors, zigzag=False),
        whole_convolution(),
        [(numbers(2, 2, 11), layout), (numbers(3, 2, 4), Everywhere())],
        layout,
    )


@pytest.mark.parametrize("dim", [1, 2])
def test_on_dtensors(mesh, dim):
    layout = On(mesh, Shard(dim))
    compare(
        lambda *tensors: sr.causal_conv1d(*tensors, groups=4),
        whole_convolution(groups=4),
        [(numbers(2, 4, 11), layout), (numbers(4, 1, 3), On(mesh, Replicate()))],
        layout,
    )


def test_halves_are_rounded_once():
    signal = torch.tensor([200.0, 270, 271, 270] * ranks()).half().view(1, 1, -1)
    weight, bias = torch.tensor([[[-250.0, 500]]]).half(), torch.tensor([-60000.0]).half()
    wanted = whole_convolution()(signal.double(), weight.double(), bias.double()).half()
    layout = Blocks([4] * ranks(), 2)
    found = sr.causal_conv1d(layout.cut(signal), weight, bias, zigzag=False)
    assert torch.equal(found, layout.cut(wanted))
