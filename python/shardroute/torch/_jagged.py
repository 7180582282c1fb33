"""The exchange of a recommendation model's ids."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from shardroute.torch._apply import apply, frozen
from shardroute.torch._collective import collective
from shardroute.torch._lookups import index_select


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
