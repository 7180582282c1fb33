"""Pooled lookups."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute._options import Options
from shardroute.torch import _values
from shardroute.torch._apply import apply, frozen
from shardroute.torch._collective import collective, is_replicated
from shardroute.torch._lookups import gathered, ignoring, index_select, table_and_index
from shardroute.torch._planned import PlannedIndex, unwrap
from shardroute.torch._programs import Description, describes
from shardroute.torch._site import ALONE, Site
from shardroute.torch._values import REPLICATE, Cut, Shape, Value

_WEIGHTS = "per_sample_weights"


@collective
def embedding_bag(
    input: Tensor | PlannedIndex,
    weight: Tensor,
    offsets: Tensor | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    lengths: Tensor | None = None,
    ignore: int | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
    index_sizes: Sequence[int] | None = None,
    options: Options | None = None,
) -> Tensor:
    """`torch.nn.functional.embedding_bag` on the whole table `weight`.

    `input` has a bag in each row, of which `lengths` may say how many ids count; or it is flat,
    with `offsets`. An id equal to `ignore` is left out. The rest is as in `index_select`.
    """
    ids, token = unwrap(input)
    if offsets is None or isinstance(ids, DTensor):
        bounds = "lengths" if lengths is not None else ""
        bounds += "" if offsets is None else "offsets" if include_last_offset else "starts"
        rest = [each for each in (lengths, offsets, per_sample_weights) if each is not None]
        attributes = mode, bounds, ignore, frozen(sizes), frozen(index_sizes)
        return apply("embedding_bag", attributes, (weight, ids, *rest), group, options, token)[0]

    # No whole tensor holds each rank's own offsets, so a rank fetches its rows and pools alone.
    weights = () if per_sample_weights is None else (per_sample_weights,)
    ranks = weight.device_mesh if isinstance(weight, DTensor) else group
    is_learned = weight.requires_grad and torch.is_grad_enabled()
    is_alone = is_replicated(weight) and not is_learned
    checked = (ids, offsets, *[each.detach() for each in weights])
    # The pooling must not fail on one rank alone.
    _require_table(weight, weights)
    apply(
        "check_offsets",
        (mode, include_last_offset, lengths is not None),
        checked,
        ALONE if is_alone else ranks,
    )

    count = ids.shape[0]
    ends = offsets if include_last_offset else torch.cat([offsets, offsets.new_full((1,), count)])
    # On CUDA a bad offset is reported later, and then only by the check, which all ranks share.
    ends = ends.clamp(0, count).cummax(0).values
    slots = torch.arange(count, device=ids.device)
    if token is None:
        input = ids.where(slots < ends[-1], 0)
    rows = index_select(
        weight,
        0,
        input,
        ignore=ignore,
        group=group,
        sizes=sizes,
        index_sizes=index_sizes,
        options=options,
    )
    if ignore is not None:
        slots = slots.where(ids.long() != ignore, -1)
    attributes = mode, "offsets", -1, None, None
    return apply("embedding_bag", attributes, (rows, slots, ends, *weights), ALONE, options)[0]


@describes("embedding_bag")
def _describe(
    site: Site,
    mode: str,
    bounds: str,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    weight: Tensor,
    input: Tensor,
    *rest: Tensor,
) -> Description:
    _, table, ids = table_and_index(site, 0, sizes, index_sizes, weight, input)
    weights = rest[bool(bounds) :]
    _require_fit(mode, bounds, ids, weights)
    _require_table(weight, weights)

    arguments, prelude, operands = [table, ids], "", ""
    if bounds in ("", "lengths"):
        bags = _one_for_each_row(ids)
        if bounds:
            arguments.append(_beside(ids, _values.of_index(rest[0], "lengths"), "lengths", bags))
            operands = "lengths %a2"
    else:
        offsets = _offsets_of(rest[0], bounds)
        _values.require_same_kind(ids, "the index", offsets, "offsets")
        arguments.append(offsets := _values.replicated(site, offsets))
        assert offsets.whole is not None
        count = (offsets.whole[0] - int(bounds == "offsets"),)
        bags = _values.evenly_cut(site, ids.dtype, count, offsets.placements, ids.is_dtensor)
        prelude, operands = _with_last_offset(bounds, "%a2", offsets, "%a1", ids)
    for each in weights:
        operands += f" weights %a{len(arguments)}"
        given, like = _values.of_tensor(each, _WEIGHTS), replace(ids, dtype=table.dtype)
        arguments.append(_beside(ids, given, _WEIGHTS, like))

    pooled = gathered(site, table, 0, bags)
    types = f"{', '.join(argument.type for argument in arguments)} -> {pooled.type}"
    op = f"shard.embedding_bag {mode} %a0[%a1] {operands} {ignoring(ignore)}"
    words = f"{mode} {bounds} {ignoring(ignore)}"
    return Description(
        arguments,
        [pooled],
        f"{prelude}%r0 = {op} : {types}",
        words,
        is_linear=mode != "max" and not weights,
        reads_no_peer=set(table.placements) == {REPLICATE}
        and not prelude
        and all(each.placements == bags.placements for each in arguments[1:]),
    )


@describes("check_offsets")
def _describe_check(
    site: Site,
    mode: str,
    includes_last: bool,
    has_lengths: bool,
    input: Tensor,
    given: Tensor,
    *weights: Tensor,
) -> Description:
    """Pools a table of one zero, for the sake of its faults."""
    bounds = "offsets" if includes_last else "starts"
    ids, offsets = _values.of_index(input, "the index"), _offsets_of(given, bounds)
    _values.require_same_kind(ids, "the index", offsets, "offsets")
    _require_fit(mode, "lengths" * has_lengths + bounds, ids, weights)
    arguments = [ids, offsets, *(_values.of_tensor(each, _WEIGHTS) for each in weights)]
    for each in arguments[2:]:
        _beside(ids, each, _WEIGHTS, replace(ids, dtype=each.dtype))
    pooled = Value(torch.float32, (offsets.local[0] - int(includes_last), 1), None, ())
    element = _values.ELEMENT_TYPES[ids.dtype]
    prelude, operands = _with_last_offset(bounds, "%a1", offsets, "%a0", ids)
    body = f"""{prelude}%table = arith.constant dense<0.0> : tensor<1x1xf32>
%zero = arith.constant 0 : {element}
%zeros = linalg.fill ins(%zero : {element}) outs(%a0 : {ids.type}) -> {ids.type}
%r0 = shard.embedding_bag sum %table[%zeros] {operands}
    : tensor<1x1xf32>, {ids.type}, {offsets.type} -> {pooled.type}"""
    return Description(arguments, [pooled], body, f"{mode} {bounds}", name="embedding_bag")


def _require_table(table: Tensor, weights: Sequence[Tensor]) -> None:
    if table.ndim != 2 or not table.is_floating_point():
        raise ValueError(
            f"the table has {table.ndim} dimensions of {table.dtype}, but must have 2 of floats"
        )
    for each in weights:
        if each.dtype != table.dtype:
            raise TypeError(f"{_WEIGHTS} have {each.dtype}, but must have {table.dtype}")


def _require_fit(mode: str, bounds: str, ids: Value, weights: Sequence[Tensor]) -> None:
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"the mode is {mode!r}, but must be 'sum', 'mean' or 'max'")
    if weights and mode != "sum":
        raise ValueError(f"{_WEIGHTS} need the mode 'sum', but got {mode!r}")
    if bounds not in ("", "lengths", "offsets", "starts"):
        raise ValueError("bags have lengths or offsets, but got both")
    wanted, how = (2, "without") if bounds in ("", "lengths") else (1, "with")
    if ids.ndim != wanted:
        raise ValueError(
            f"the index has {ids.ndim} dimensions, but {how} offsets must have {wanted}"
        )


def _offsets_of(tensor: Tensor, bounds: str) -> Value:
    offsets = _values.of_index(tensor, "offsets")
    if offsets.ndim != 1 or (bounds == "offsets" and tensor.shape[0] == 0):
        raise ValueError(
            f"offsets have the shape {list(tensor.shape)}, but must have one dimension"
            + (", with the last offset" if bounds == "offsets" else "")
        )
    return offsets


def _with_last_offset(
    bounds: str, offsets_name: str, offsets: Value, ids_name: str, ids: Value
) -> tuple[str, str]:
    """The ops that add it if need be and check the first, and the clause that names the offsets."""
    element, ends, prelude = _values.ELEMENT_TYPES[offsets.dtype], offsets_name, ""
    if bounds != "offsets":
        ends = "%padded"
        prelude = f"""%front = arith.constant 0 : index
%extent = tensor.dim {ids_name}, %front : {ids.type}
%count = arith.index_cast %extent : index to {element}
%padded = tensor.pad {offsets_name} low[0] high[1] {{
^bb0(%position: index):
  tensor.yield %count : {element}
}} : {offsets.type} to {offsets.type}
"""
    # The dialect allows any first offset. As a position among one zero, only 0 is in range.
    one = f"tensor<1x{element}>"
    prelude += f"""%nought = arith.constant dense<0> : {one}
%first = tensor.extract_slice {ends}[0] [1] [1] : {offsets.type} to {one}
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%bounds = tensor.dim {ends}, %c0 : {offsets.type}
%has_bags = arith.cmpi sgt, %bounds, %c1 : index
%checked = arith.select %has_bags, %first, %nought : {one}
%start = shard.index_select %nought[%checked] dim 0 : {one}, {one} -> {one}
    loc("offsets must start at 0")
%ends = tensor.insert_slice %start into {ends}[0] [1] [1] : {one} into {offsets.type}
"""
    return prelude, "offsets %ends"


def _one_for_each_row(ids: Value) -> Value:
    placements = (p if isinstance(p, Cut) and p.dim == 0 else REPLICATE for p in ids.placements)
    whole = ids.whole and ids.whole[:1]
    return Value(ids.dtype, ids.local[:1], whole, tuple(placements), ids.is_dtensor)


def _beside(ids: Value, given: Value, role: str, like: Value) -> Value:
    """A DTensor as it is, or a local tensor that is cut as the ids are."""
    _values.require_same_kind(ids, "the index", given, role)
    like = like if like.dtype.is_floating_point else replace(like, dtype=given.dtype)
    _values.require_like(given, role, like)
    return given if given.is_dtensor else like
