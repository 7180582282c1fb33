"""Pooled lookups."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute._options import Options
from shardroute.torch._apply import apply, frozen
from shardroute.torch._collective import collective, is_replicated
from shardroute.torch._describe.bags import require_table
from shardroute.torch._grid import ALONE
from shardroute.torch._lookups import index_select
from shardroute.torch._planned import PlannedIndex, unwrap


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
    hashed: bool = False,
    options: Options | None = None,
) -> Tensor:
    """`torch.nn.functional.embedding_bag` on the whole table `weight`.

    `input` has a bag in each row, of which `lengths` may say how many ids count; or it is flat,
    with `offsets`. An id equal to `ignore` is left out. The rest is as in `index_select`.
    """
    ids, token = unwrap(input)
    if offsets is None or isinstance(ids, DTensor) or not isinstance(ids, Tensor):
        bounds = "lengths" if lengths is not None else ""
        bounds += "" if offsets is None else "offsets" if include_last_offset else "starts"
        rest = [each for each in (lengths, offsets, per_sample_weights) if each is not None]
        attributes = mode, bounds, ignore, frozen(sizes), frozen(index_sizes), hashed
        return apply("embedding_bag", attributes, (weight, ids, *rest), group, options, token)[0]

    # No whole tensor holds each rank's own offsets, so a rank fetches its rows and pools alone.
    weights = () if per_sample_weights is None else (per_sample_weights,)
    ranks = weight.device_mesh if isinstance(weight, DTensor) else group
    is_learned = weight.requires_grad and torch.is_grad_enabled()
    is_alone = is_replicated(weight) and not is_learned
    # The pooling must not fail on one rank alone, so all ranks check their offsets together.
    require_table(weight, weights)
    slots = torch.arange(count := ids.numel(), device=ids.device)
    checked = (slots, offsets, ids, *[each.detach() for each in weights])
    form = mode, include_last_offset, lengths is not None
    (slots,) = apply("slots_in_bags", form, checked, ALONE if is_alone else ranks)
    ends = offsets if include_last_offset else torch.cat([offsets, offsets.new_full((1,), count)])
    # On CUDA a bad offset is reported later, and then only by that check.
    ends = ends.clamp(0, count).cummax(0).values
    if token is None:
        input = ids.where(slots >= 0, 0)
    rows = index_select(
        weight,
        0,
        input,
        ignore=ignore,
        group=group,
        sizes=sizes,
        index_sizes=index_sizes,
        hashed=hashed,
        options=options,
    )
    if ignore is not None:
        slots = slots.where(ids.long() != ignore, -1)
    attributes = mode, "offsets", -1, None, None, False
    return apply("embedding_bag", attributes, (rows, slots, ends, *weights), ALONE, options)[0]
