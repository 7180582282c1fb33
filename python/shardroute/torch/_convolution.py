"""A causal convolution along a sequence that is cut over ranks."""

import operator
from dataclasses import replace

import torch.distributed as dist
from torch import Tensor

from shardroute._options import Options
from shardroute.torch import _values
from shardroute.torch._apply import apply
from shardroute.torch._block import require_cut
from shardroute.torch._collective import collective
from shardroute.torch._programs import Description, describes
from shardroute.torch._site import Site
from shardroute.torch._values import Cut, Value, replaced


@collective
def causal_conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    zigzag: bool | None = None,
    dilation: int = 1,
    groups: int = 1,
    group: dist.ProcessGroup | None = None,
    length: int | None = None,
    options: Options | None = None,
) -> Tensor:
    """`torch.nn.functional.conv1d` on the whole sequence, padded in front with zeros.

    `input` is [batch, channel, position], and the result lies likewise. It is a DTensor, or this
    rank's part: then `zigzag` must say whether that is in zigzag layout, or one block of any size.
    `length` may state the whole of even parts; otherwise the ranks tell each other. A local
    `weight` and `bias` are the same on all ranks, and each rank gets their whole gradients:
    the sum over ranks, or under DDP and FSDP the mean, as all other parameters get.
    """
    tensors = (input, weight) if bias is None else (input, weight, bias)
    return apply("causal_conv1d", (zigzag, dilation, groups, length), tensors, group, options)[0]


@describes("causal_conv1d")
def _describe(
    site: Site,
    zigzag: bool | None,
    dilation: int,
    groups: int,
    length: int | None,
    *tensors: Tensor,
) -> Description:
    dilation, groups = operator.index(dilation), operator.index(groups)
    signal = _values.of_tensor(tensors[0], "the input")
    weight, *bias = (
        _values.replicated(site, _values.of_tensor(tensor, role))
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
        result = _values.evenly_cut(site, signal.dtype, whole, placements, is_dtensor=True)
    else:
        if zigzag is None:
            raise TypeError("a local input needs zigzag=True or zigzag=False, but got neither")
        if len(site.shape) != 1:
            raise ValueError(f"a local input needs a mesh of one axis, but got {len(site.shape)}")
        require_cut(tensors[0], "the input", 2, zigzag)
        signal = _values.in_blocks(site, signal, 2, None, 0, "the input")
        if zigzag or length is not None:
            stated = None if length is None else replaced(signal.local, 2, (length,))
            cut = Cut(2, "zigzag" if zigzag else "shard")
            signal = replace(signal, whole=stated, placements=(cut,))
        result = replace(signal, local=replaced(signal.local, 1, (channels,)))

    body = _body(signal, channels // groups, per_group, taps, dilation, groups, bool(bias))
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


def _body(
    signal: Value, outs: int, ins: int, taps: int, dilation: int, groups: int, has_bias: bool
) -> str:
    """`outs` and `ins` are the channels of a group."""
    element = _values.ELEMENT_TYPES[signal.dtype]

    def tensor(ndim: int) -> str:
        return f"tensor<{'?x' * ndim}{element}>"

    def loops(names: str, parallel: int, *maps: str) -> str:
        kinds = ['"parallel"'] * parallel + ['"reduction"'] * (names.count(",") + 1 - parallel)
        indexing = ", ".join(f"affine_map<({names}) -> ({each})>" for each in maps)
        iterators = ", ".join(kinds)
        return f"linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}"

    window = loops(
        "n, g, o, p, i, k", 4, f"n, g, i, p + {dilation} * k", "g, o, i, k", "n, g, o, p"
    )
    start = f"%start = linalg.fill ins(%zero : {element}) outs(%empty : {tensor(4)}) -> {tensor(4)}"
    # The sums start from it, so that those of halves are rounded once.
    if has_bias:
        start = f"""%bias = tensor.expand_shape %a2 [[0, 1]] output_shape [%groups, %outs]
    : {tensor(1)} into {tensor(2)}
%start = linalg.broadcast ins(%bias : {tensor(2)}) outs(%empty : {tensor(4)}) dimensions = [0, 3]"""
    return f"""%first = arith.constant 0 : index
%last = arith.constant 2 : index
%batch = tensor.dim %a0, %first : {tensor(3)}
%length = tensor.dim %a0, %last : {tensor(3)}
%groups = arith.constant {groups} : index
%ins = arith.constant {ins} : index
%outs = arith.constant {outs} : index
%taps = arith.constant {taps} : index
%zero = arith.constant 0.0 : {element}
%signal = tensor.expand_shape %a0 [[0], [1, 2], [3]] output_shape [%batch, %groups, %ins, %length]
    : {tensor(3)} into {tensor(4)}
%filter = tensor.expand_shape %a1 [[0, 1], [2], [3]] output_shape [%groups, %outs, %ins, %taps]
    : {tensor(3)} into {tensor(4)}
%padded = tensor.pad %signal low[0, 0, 0, {dilation * (taps - 1)}] high[0, 0, 0, 0] {{
^bb0(%n: index, %g: index, %i: index, %p: index):
  tensor.yield %zero : {element}
}} : {tensor(4)} to {tensor(4)}
%empty = tensor.empty(%batch, %groups, %outs, %length) : {tensor(4)}
{start}
%sums = {window}
    ins(%padded, %filter : {tensor(4)}, {tensor(4)}) outs(%start : {tensor(4)}) {{
^bb0(%x: {element}, %w: {element}, %sum: {element}):
  %term = arith.mulf %x, %w : {element}
  %more = arith.addf %sum, %term : {element}
  linalg.yield %more : {element}
}} -> {tensor(4)}
%r0 = tensor.collapse_shape %sums [[0], [1, 2], [3]]
    : {tensor(4)} into {tensor(3)}"""
