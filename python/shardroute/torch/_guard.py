"""Keeps a write with a bad position from changing its table, without asking a GPU's host.

If any rank has one, all good positions become filler. The bad ones stay, so the write reports them.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from shardroute.torch._meeting import Report
from shardroute.torch._task import Guard, Request


def extents_of(guard: Guard | None, request: Request, reports: Sequence[Report]) -> tuple[int, ...]:
    if guard is None:
        return ()
    first, *others = request.shapes[0][guard.dim : guard.dim + guard.indices]
    if not request.are_whole[0]:
        first = sum(report.shapes[0][guard.dim] for report in reports)
    return first, *others


def guarded(
    guard: Guard,
    extents: Sequence[int],
    indices: Sequence[Tensor],
    on_any_rank: Callable[[Tensor], Tensor | None],
) -> Sequence[Tensor]:
    """Collective."""
    ranges = [(-extent if guard.wraps else 0, extent - 1) for extent in extents]
    is_bad = None
    for index, (first, last) in zip(indices, ranges, strict=True):
        if index.numel():
            named = index if guard.ignore is None else index.masked_fill(index == guard.ignore, 0)
            least, most = named.aminmax()
            found = (least < first) | (most > last)
            is_bad = found if is_bad is None else is_bad | found
    is_void = on_any_rank(indices[0].new_zeros((), dtype=torch.bool) if is_bad is None else is_bad)
    if is_void is None:
        return indices
    if guard.ignore is None:
        # Otherwise this one bad position would pass for filler.
        indices = [each.clamp(min=guard.filler + 1) for each in indices]
    return [
        index.masked_fill((index.clamp(first, last) == index) & is_void, guard.filler)
        for index, (first, last) in zip(indices, ranges, strict=True)
    ]
