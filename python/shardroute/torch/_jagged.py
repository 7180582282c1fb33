"""The exchange of a recommendation model's ids."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from shardroute.torch._apply import apply, frozen, grid_of
from shardroute.torch._collective import collective
from shardroute.torch._lookups import index_select
from shardroute.torch._meeting import shared
from shardroute.torch._padding import capacity_for, numbers_of_all, padded
from shardroute.torch._shard_tensor import is_distributed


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

    `lengths` is [feature, sample], and `values` starts with the ids in that order. Ranks may bring
    any numbers of samples and ids. Rank r owns the next `features[r]` features, and gets their
    bags by feature, then sender, then sample. After the last id come -1 and the weight 0.

    `capacity` bounds the ids that a rank has for one owner. With the `rows` of each feature's
    table, ids are checked, and become rows of the owner's tables, stacked in order.
    """
    attributes = frozen(features), capacity, frozen(rows)
    given = [
        each
        for each in (lengths, values, weights)
        if isinstance(each, Tensor) and not is_distributed(each)
    ]
    is_malformed = [each.ndim for each in given] != [2, 1] + [1] * (weights is not None)
    if torch.compiler.is_compiling() or is_malformed or given[-1].shape != values.shape:
        return _exchange(lengths, values, weights, attributes, group)

    grid, count = grid_of([], group), len(values)
    # Padding would make room for lengths that add up to too much.
    total = int(lengths.sum()) if lengths.is_cpu else 0
    numbers = [lengths.shape[1], count, total * (total > count)]
    samples, counts, totals = numbers_of_all(grid, "jagged_all_to_all", numbers)
    for bad, limit in zip(totals, counts, strict=True):
        if bad:
            raise shared(
                IndexError(
                    f"jagged_all_to_all: the lengths add up to {bad}, "
                    f"but there is room for {limit} ids"
                )
            )
    room = capacity_for(max(counts))
    if not lengths.is_cpu and room > count:
        lengths = lengths.where(lengths.sum() <= count, room + 1)
    weights = None if weights is None else padded(weights, 0, room)
    offsets, ids, weights = _exchange(
        padded(lengths, 1, max(samples)), padded(values, 0, room), weights, attributes, group
    )
    if min(samples) < max(samples):
        by_sender = offsets[:-1].view(-1, grid.size, max(samples)).unbind(1)
        starts = torch.cat(
            [each[:, :size] for each, size in zip(by_sender, samples, strict=True)], 1
        )
        offsets = torch.cat([starts.flatten(), offsets[-1:]])
    most = grid.size * max(counts)
    return offsets, ids[:most], None if weights is None else weights[:most]


def _exchange(
    lengths: Tensor,
    values: Tensor,
    weights: Tensor | None,
    attributes: tuple[Any, ...],
    group: dist.ProcessGroup | None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """For the same shapes on all ranks."""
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
