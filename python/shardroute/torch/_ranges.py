"""Slices, masks and joins along a cut dimension, whose results are cut evenly again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Placement, Replicate, Shard

from shardroute.torch import _internals
from shardroute.torch._access import Access
from shardroute.torch._grid import Grid
from shardroute.torch._operands import cut_dims, everywhere, finished, from_block
from shardroute.torch._padding import numbers_of_all
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._values import even_blocks


def own_span(mesh: DeviceMesh, cuts: Sequence[bool], extent: int) -> tuple[int, int]:
    """The start and the size of this rank's even block, if those axes cut."""
    start = 0
    for axis, coordinate in enumerate(mesh.get_coordinate() or ()):
        if cuts[axis]:
            ((offset, extent),) = even_blocks(extent, mesh.size(axis), coordinate, zigzag=False)
            start += offset
    return start, extent


def _like_dim(table: Any, dim: int) -> list[Placement]:
    """For one dimension that is cut as that of the table is."""
    return [
        Shard(0) if getattr(each, "dim", None) == dim else Replicate() for each in table.placements
    ]


def counted(table: Any, dim: int, part: slice) -> Tensor:
    """The positions of a slice, as a DTensor that is cut as that dimension is."""
    start, stop, step = part.indices(table.shape[dim])
    if step <= 0:
        raise ValueError(f"a slice has the step {step}, but must have at least 1")
    count, placements = max(-((start - stop) // step), 0), _like_dim(table, dim)
    first, size = own_span(table.device_mesh, [each.is_shard() for each in placements], count)
    positions = start + step * torch.arange(first, first + size, device=table.device)
    return from_block(positions, table.device_mesh, placements, [count])


def part_of(tensor: Tensor, dim: int, part: int | slice) -> Tensor:
    """One position or a slice. Along a cut dimension, that is a copy."""
    extent = tensor.shape[dim]
    if isinstance(part, slice) and part.indices(extent) == (0, extent, 1):
        return tensor
    if not is_distributed(tensor) or dim not in cut_dims(tensor):
        with _internals.without_subclass_hooks():
            return tensor[(slice(None),) * dim + (part,)]
    index = counted(tensor, dim, part) if isinstance(part, slice) else position(tensor, dim, part)
    return Access("getitem", dim, (index,), wraps=True).read(tensor)


def position(table: Tensor, dim: int, number: int) -> Tensor:
    if not -table.shape[dim] <= number < table.shape[dim]:
        raise IndexError(f"position {number} is out of range for extent {table.shape[dim]}")
    return everywhere(torch.full((), number, dtype=torch.int64, device=table.device), table)


def front_of(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """As much of it as an index of this shape covers."""
    if tensor.ndim != len(shape):
        raise ValueError(f"the source has {tensor.ndim} dimensions, but must have {len(shape)}")
    for dim, extent in enumerate(shape):
        if tensor.shape[dim] > extent:
            tensor = part_of(tensor, dim, slice(extent))
    return tensor


def where_true(mask: Any) -> list[Tensor]:
    """`nonzero`, with a tensor for each dimension. As in PyTorch, the host waits for the count."""
    if not is_distributed(mask):
        return list(mask.nonzero().unbind(1))
    mesh, mask = mask.device_mesh, finished(mask)
    if not cut_dims(mask):
        return [everywhere(each, mask) for each in mask.to_local().nonzero().unbind(1)]
    placements, grid = [Shard(0)] * mesh.ndim, Grid.of_mesh(mesh)
    block = (
        mask if list(mask.placements) == placements else mask.redistribute(placements=placements)
    ).to_local()
    found = block.nonzero()
    rows, counts = numbers_of_all(grid, "a mask", [len(block), len(found)])
    found[:, 0] += sum(rows[: grid.rank])
    first, size = own_span(mesh, [True] * mesh.ndim, sum(counts))
    wanted = torch.arange(first, first + size, device=found.device)
    even = Access("getitem", 0, (wanted,), wraps=True, group=mesh).read(found)
    return [
        from_block(each.contiguous(), mesh, placements, [sum(counts)]) for each in even.unbind(1)
    ]


def joined(tensors: Sequence[Any], dim: int, mesh: DeviceMesh) -> Tensor:
    """`torch.cat`, cut along `dim` on every axis."""
    shape = list(tensors[0].shape)
    shape[dim] = sum([each.shape[dim] for each in tensors])
    first, size = own_span(mesh, [True] * mesh.ndim, shape[dim])
    pieces = []
    for tensor in tensors:
        begin, end = (min(max(bound, 0), tensor.shape[dim]) for bound in (first, first + size))
        wanted = torch.arange(begin, end, device=tensor.device)
        pieces.append(Access("getitem", dim, (wanted,), wraps=True).read(tensor))
        first -= tensor.shape[dim]
    return from_block(torch.cat(pieces, dim), mesh, [Shard(dim)] * mesh.ndim, shape)
