"""Reads at positions.

The table is a DTensor, or each rank's block of the indexed dimension. The index is a DTensor, and
then so is the result; or it holds this rank's own positions, and the result is local too.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Replicate

from shardroute._options import Options
from shardroute.torch._access import Access, Where
from shardroute.torch._collective import collective
from shardroute.torch._operands import broadcast, cut_dims, into, on_blocks
from shardroute.torch._planned import PlannedIndex, unwrap
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._values import dimension


@collective
def index_select(
    input: Tensor,
    dim: int,
    index: Tensor | PlannedIndex,
    *,
    out: Tensor | None = None,
    ignore: int | None = None,
    group: dist.ProcessGroup | DeviceMesh | None = None,
    sizes: Sequence[int] | None = None,
    index_sizes: Sequence[int] | None = None,
    hashed: bool = False,
    options: Options | None = None,
) -> Tensor:
    """`torch.index_select` on the whole table. A position equal to `ignore` gathers zeros.

    For local tensors, `group` has the ranks, by default all. `sizes` may state each rank's extent
    of `dim`, and `index_sizes` the length of its index; otherwise the ranks tell each other.
    With `hashed`, the local tables are parts as from `distribute(..., hashed=True)`.
    """
    positions, token = as_list(index)
    where = ignore, group, sizes, index_sizes, hashed, options
    return into(
        out, Access("index_select", dim, (positions,), token, False, False, *where).read(input)
    )


@collective
def getitem(
    input: Tensor,
    index: Tensor | PlannedIndex | tuple[Tensor, ...],
    *,
    dim: int = 0,
    ignore: int | None = None,
    group: dist.ProcessGroup | DeviceMesh | None = None,
    sizes: Sequence[int] | None = None,
    index_sizes: Sequence[int] | None = None,
    hashed: bool = False,
    options: Options | None = None,
) -> Tensor:
    """`input[index]`, or with `dim=1`, `input[:, index]`. Otherwise as `index_select`.

    The index has any shape, and negative positions count from the end. A tuple of indices names
    adjacent dimensions, and they broadcast.
    """
    positions, token = unwrap(index)  # type: ignore[arg-type]
    indices = index if isinstance(index, tuple) else (positions,)
    where = ignore, group, sizes, index_sizes, hashed, options
    return Access("getitem", dim, indices, token, True, False, *where).read(input)


@collective
def gather(
    input: Tensor,
    dim: int,
    index: Tensor,
    *,
    sparse_grad: bool = False,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.gather`. An index that `expand` has made from one line costs as a lookup of rows."""
    if sparse_grad:
        raise NotImplementedError("gather does not serve sparse_grad=True")
    if is_distributed(index) and index.numel() == 0:
        # PyTorch takes such an index with any type and dimensions.
        return into(out, index.to(input.dtype))
    return into(out, along("gather", input, dim, index, False, where).read(input))


@collective
def take_along_dim(
    input: Tensor,
    indices: Tensor,
    dim: int | None = None,
    *,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.take_along_dim`."""
    if dim is None:
        return into(out, take(input, _flat(indices), **where))
    dim = dimension(dim, input.ndim, "the table")
    if indices.ndim == input.ndim:
        pairs = list(enumerate(zip(input.shape, indices.shape, strict=True)))
        input = broadcast(
            input, [asked if own == 1 and n != dim else own for n, (own, asked) in pairs]
        )
        indices = broadcast(
            indices, [own if asked == 1 and n != dim else asked for n, (own, asked) in pairs]
        )
    return into(out, along("take_along_dim", input, dim, indices, True, where).read(input))


@collective
def take(
    input: Tensor, index: Tensor, *, out: Tensor | None = None, **where: Unpack[Where]
) -> Tensor:
    """`torch.take`. A local table is a block of dimension 0."""
    return into(out, flat_access("take", input, index, where).read(input))


def _flat(index: Any) -> Tensor:
    """DTensor cannot flatten uneven blocks, so it gets the whole index."""
    if is_distributed(index) and index.ndim > 1:
        index = index.redistribute(placements=[Replicate()] * len(index.placements))
    return index.reshape(-1)  # type: ignore[no-any-return]


def flat_access(name: str, table: Tensor, index: Tensor, where: Where) -> Access:
    """For positions in the flattened table. A bad one is reported by its first coordinate."""
    coordinates: list[Tensor] = []
    for extent in reversed(table.shape[1:]):
        coordinates.insert(0, on_blocks(partial(torch.remainder, other=max(extent, 1)), index))
        index = on_blocks(partial(torch.floor_divide, other=max(extent, 1)), index)
    return Access(name, 0, (index, *coordinates), wraps=True, **where)


def as_list(index: Any) -> tuple[Tensor, Tensor | None]:
    """The positions of an index of at most one dimension, and its token if it is planned."""
    positions, token = unwrap(index)
    ndim = getattr(positions, "ndim", 1)
    if ndim > 1:
        raise ValueError(f"the index has {ndim} dimensions, but must have 1; see getitem")
    return positions.unsqueeze(0) if ndim == 0 else positions, token


def along(name: str, table: Tensor, dim: int, index: Tensor, wraps: bool, where: Where) -> Access:
    """For an index with a position for each element, which may name whole rows."""
    dim = dimension(dim, table.ndim, "the table")
    others = [each for each in range(table.ndim) if each != dim]
    names_rows = (
        index.ndim == table.ndim
        and all(index.shape[n] == table.shape[n] > 0 for n in others)
        and all(index.stride(n) == 0 or table.shape[n] == 1 for n in others)
        and not (is_distributed(index) and cut_dims(index) - {dim})
    )
    for each in reversed(others) if names_rows else ():
        index = index.select(each, 0)
    return Access(name, dim, (index,), None, wraps, not names_rows, **where)
