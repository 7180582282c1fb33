"""The program of a causal convolution."""

import operator
from dataclasses import replace

from torch import Tensor

from shardroute.torch import _values
from shardroute.torch._block import require_cut
from shardroute.torch._builder import Builder
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import Cut, Shape, Value, replaced


def causal_conv1d(
    grid: Grid,
    zigzag: bool | None,
    dilation: int,
    groups: int,
    length: int | None,
    *tensors: Tensor,
) -> Description:
    dilation, groups = operator.index(dilation), operator.index(groups)
    signal = _values.of_tensor(tensors[0], "the input")
    weight, *bias = (
        _values.replicated(grid, _values.of_tensor(tensor, role))
        for tensor, role in zip(tensors[1:], ("the weight", "the bias"), strict=False)
    )
    _require_fit(dilation, groups, tensors)
    channels, per_group, taps = map(int, tensors[1].shape)

    if signal.is_dtensor:
        if zigzag:
            raise ValueError("a DTensor lies in blocks, but got zigzag=True")
        assert signal.whole is not None
        if length is not None and length != signal.whole[2]:
            raise ValueError(f"the length is {length}, but the input has {signal.whole[2]}")
        whole, placements = replaced(signal.whole, 1, (channels,)), signal.reduced().placements
        result = _values.evenly_cut(grid, signal.dtype, whole, placements, is_dtensor=True)
    else:
        if zigzag is None:
            raise TypeError("a local input needs zigzag=True or zigzag=False, but got neither")
        if len(grid.shape) != 1:
            raise ValueError(f"a local input needs a mesh of one axis, but got {len(grid.shape)}")
        require_cut(tensors[0], "the input", 2, "zigzag" if zigzag else "shard")
        signal = _values.in_blocks(grid, signal, 2, None, 0, "the input")
        if zigzag or length is not None:
            stated = None if length is None else replaced(signal.local, 2, (length,))
            cut = Cut(2, "zigzag" if zigzag else "shard")
            signal = replace(signal, whole=stated, placements=(cut,))
        result = replace(signal, local=replaced(signal.local, 1, (channels,)))

    body = _body([signal, weight, *bias], (channels, per_group, taps), dilation, groups)
    words = f"{taps} taps, dilation {dilation}, {groups} groups"
    return Description([signal, weight, *bias], [result], body, words)


def _require_fit(dilation: int, groups: int, tensors: tuple[Tensor, ...]) -> None:
    input, weight, *bias = tensors
    if min(dilation, groups) < 1:
        raise ValueError(f"dilation and groups are {dilation} and {groups}, but must be at least 1")
    if not input.dtype.is_floating_point or any(each.dtype != input.dtype for each in tensors):
        found = [each.dtype for each in tensors]
        raise TypeError(f"the tensors have {found}, but must have one type of float")
    if (input.ndim, weight.ndim) != (3, 3):
        raise ValueError(
            f"the input and the weight have {input.ndim} and {weight.ndim} dimensions, "
            "but must have 3"
        )
    channels, per_group, taps = weight.shape
    if channels % groups or per_group * groups != input.shape[1] or taps < 1:
        raise ValueError(
            f"the weight has the shape {list(weight.shape)}, but for {input.shape[1]} channels in "
            f"{groups} groups must have [a multiple of {groups}, {input.shape[1] / groups:g}, taps]"
        )
    if bias and tuple(bias[0].shape) != (channels,):
        raise ValueError(
            f"the bias has the shape {list(bias[0].shape)}, but must have [{channels}]"
        )


def _body(arguments: list[Value], shape: Shape, dilation: int, groups: int) -> str:
    """`shape` is the weight's."""
    build, (channels, ins, taps) = Builder(arguments), shape
    signal, weight, *bias = build.arguments
    by_group, zero = (groups, channels // groups), build.constant(0.0, signal)
    extents = [build.extent(signal, 0), *map(build.constant, by_group), build.extent(signal, 2)]
    # The sums start from the bias, so that those of halves are rounded once.
    start = build.broadcast(build.split(bias[0], 0, by_group) if bias else zero, extents, [0, 3])
    history = [0, 0, 0, dilation * (taps - 1)]
    padded = build.pad(build.split(signal, 1, (groups, ins)), history, [0] * 4, zero)
    sums = build.contract(
        "ngopik",
        (padded, f"n, g, i, p + {dilation} * k"),
        (build.split(weight, 0, by_group), "g, o, i, k"),
        (start, "n, g, o, p"),
    )
    return build.finish(build.merge(sums, 1))
