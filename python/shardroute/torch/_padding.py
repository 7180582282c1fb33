"""Gives local tensors of any shapes one shape on all ranks, so that few plans serve them all."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from shardroute.torch._grid import Grid
from shardroute.torch._worlds import current_job

_SMALLEST = 16


def capacity_for(extent: int) -> int:
    """At most a quarter more. There are four capacities from one power of two to the next."""
    step = 1 << max((extent - 1).bit_length() - 3, 0)
    return max(-(-extent // step) * step, _SMALLEST)


def numbers_of_all(grid: Grid, call: str, numbers: Sequence[int]) -> list[Sequence[int]]:
    """Collective, on the hosts. For each of these numbers, those of all ranks."""
    if grid.size == 1:
        return [[each] for each in numbers]
    news = current_job().meeting(grid.address).announce(call, [*numbers])
    return list(zip(*(news * (grid.size // len(news))), strict=True))


def padded(tensor: Tensor, dim: int, extent: int, value: int = 0) -> Tensor:
    """At the end of that dimension."""
    more = extent - tensor.shape[dim]
    return (
        F.pad(tensor, [0, 0] * (tensor.ndim - 1 - dim) + [0, more], value=value) if more else tensor
    )
