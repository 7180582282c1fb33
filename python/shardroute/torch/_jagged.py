"""The exchange of a recommendation model's ids."""

import operator
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.distributed as dist
from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._apply import apply, frozen
from shardroute.torch._builder import Builder, Ref
from shardroute.torch._collective import collective
from shardroute.torch._grid import Grid
from shardroute.torch._lookups import index_select
from shardroute.torch._programs import Description, describes
from shardroute.torch._values import Shape, Value


@collective
def jagged_all_to_all(
    lengths: Tensor,
    values: Tensor,
    features: Sequence[int],
    *,
    weights: Tensor | None = None,
    capacity: int | None = None,
    rows: Sequence[int] | None = None,
    group: dist.ProcessGroup | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Sends each feature's bags of ids to its owner. Returns offsets, ids, and weights or None.

    `lengths` is [feature, sample], and `values` starts with the ids in that order. Both have the
    same shape on all ranks. Rank r owns the next `features[r]` features, and gets their bags by
    feature, then sender, then sample. After the last id come -1 and the weight 0.

    `capacity` bounds the ids that a rank has for one owner. With the `rows` of each feature's
    table, ids are checked, and become rows of the owner's tables, stacked in order.
    """
    attributes = frozen(features), capacity, frozen(rows)
    if weights is None:
        offsets, ids = apply("jagged_all_to_all", attributes, (lengths, values), group)
        return offsets, ids, None
    if not (torch.is_grad_enabled() and weights.requires_grad):
        offsets, ids, moved = apply(
            "jagged_all_to_all", attributes, (lengths, values, weights), group
        )
        return offsets, ids, moved

    # Each id takes along where it came from. Its weight is then a gather, which has a gradient.
    room, ranks = weights.numel(), dist.get_world_size(group)
    first = 1 + dist.get_rank(group) * room
    homes = torch.arange(first, first + room, dtype=torch.float64, device=weights.device)
    tensors = lengths, values, homes.view(weights.shape)
    offsets, ids, homes = apply("jagged_all_to_all", attributes, tensors, group)
    moved = index_select(
        weights,
        0,
        homes.long() - 1,
        ignore=-1,
        group=group,
        sizes=[room] * ranks,
        index_sizes=[homes.shape[0]] * ranks,
    )
    return offsets, ids, moved


@describes("jagged_all_to_all")
def _describe(
    grid: Grid,
    features: Shape,
    capacity: int | None,
    rows: Shape | None,
    *tensors: Tensor,
) -> Description:
    lengths, ids = _values.of_index(tensors[0], "lengths"), _values.of_index(tensors[1], "values")
    weights = [_values.of_tensor(each, "weights") for each in tensors[2:]]
    if any(value.is_dtensor for value in (lengths, ids, *weights)):
        raise TypeError("jagged_all_to_all takes each rank's local tensors, but got a DTensor")
    if (lengths.ndim, ids.ndim) != (2, 1):
        raise ValueError(
            f"lengths and values have {lengths.ndim} and {ids.ndim} dimensions, "
            "but must have 2 and 1"
        )
    for each in weights:
        _values.require_like(each, "weights", replace(ids, dtype=each.dtype))
    owned = _values.checked_sizes(features, grid, "the features")

    words, room = f"features = {owned}", ids.local[0]
    if capacity is not None:
        if operator.index(capacity) < 0:
            raise ValueError(f"the capacity is {capacity}, but must not be negative")
        words += f" capacity = {operator.index(capacity)}"
        room = torch.sym_min(room, operator.index(capacity))  # type: ignore[assignment]
    if rows is not None:
        words += f" rows = {list(map(operator.index, rows))}"

    offsets = Value(lengths.dtype, (owned[grid.rank] * grid.size * lengths.local[1] + 1,), None, ())
    results = [offsets, *(replace(each, local=(grid.size * room,)) for each in (ids, *weights))]
    # All ranks bring the same shapes, so they need not ask each other.
    arguments = [replace(each, whole=each.local) for each in (lengths, ids, *weights)]
    build = Builder(arguments)
    counts, values, *factors = build.arguments
    operands: list[str | Ref] = [counts, ",", values]
    if factors:
        operands += ["weights", factors[0]]
    gives = list(map(_builder.like, results))
    body = build.finish(
        *build.op("shard.jagged_all_to_all", *operands, "on @m[axis0]", words, gives=gives)
    )
    return Description(arguments, results, body, words)
