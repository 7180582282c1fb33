"""Ops on each line along a dimension. A local tensor is this rank's block of that dimension."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from shardroute.torch._access import Access
from shardroute.torch._apply import apply, frozen
from shardroute.torch._block import like
from shardroute.torch._collective import collective
from shardroute.torch._operands import into, on_blocks

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


@collective
def cumsum(
    input: Tensor,
    dim: int,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
) -> Tensor:
    """`torch.cumsum`. Only the totals of the blocks travel."""
    if dtype is None and out is not None:
        dtype = out.dtype
    elif dtype is None and not (input.is_floating_point() or input.is_complex()):
        dtype = torch.int64
    elif (
        dtype is None
        and input.is_cuda
        and input.itemsize == 2
        and torch.is_autocast_enabled("cuda")
    ):
        dtype = torch.float32
    terms = input if dtype is None else input.to(dtype)
    sums = apply("cumsum", (dim, frozen(sizes), ""), (terms,), group)[0]
    return into(out, sums if torch.compiler.is_compiling() else like(input, sums))


def cumsum_(
    input: Tensor,
    dim: int,
    *,
    dtype: torch.dtype | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
) -> Tensor:
    """`cumsum` in place."""
    return cumsum(input, dim, dtype=dtype, out=input, group=group, sizes=sizes)


@collective
def argsort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
) -> Tensor:
    """`torch.argsort`. It is always stable, and its result lies as `input` does."""
    attributes = dim, frozen(sizes), "descending" if descending else ""
    return apply("argsort", attributes, (_signed(input.detach()),), group)[0]


@collective
def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    out: tuple[Tensor, Tensor] | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
) -> torch.return_types.sort:
    """`torch.sort`, likewise."""
    positions = argsort(input, dim, descending, group=group, sizes=sizes)
    access = Access(
        "sort", dim, (positions,), is_per_element=True, group=group, sizes=sizes, index_sizes=sizes
    )
    return torch.return_types.sort(_into_pair(out, access.read(input), positions))


@collective
def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[Tensor, Tensor] | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
) -> torch.return_types.topk:
    """`torch.topk`, always sorted. All ranks that share a line get its result."""
    keys = _signed(input.detach())
    keys = keys if largest else on_blocks(_reversed, keys)
    positions = apply("top_k", (dim, frozen(sizes), k), (keys,), group)[0]
    asked = sizes and [k] * len(sizes)
    access = Access(
        "topk", dim, (positions,), is_per_element=True, group=group, sizes=sizes, index_sizes=asked
    )
    return torch.return_types.topk(_into_pair(out, access.read(input), positions))


def _into_pair(
    out: tuple[Tensor, Tensor] | None, values: Tensor, positions: Tensor
) -> tuple[Tensor, Tensor]:
    return (values, positions) if out is None else (into(out[0], values), into(out[1], positions))


def _signed(keys: Tensor) -> Tensor:
    return keys.short() if keys.dtype == torch.uint8 else keys


def _reversed(keys: Tensor) -> Tensor:
    """Integers in the opposite order, in which NaN is still at its own end."""
    if not keys.is_floating_point():
        return ~keys
    bits = (keys + 0).view(_BITS[keys.itemsize])
    most = torch.iinfo(bits.dtype).max
    return ~torch.where(bits < 0, bits ^ most, bits).masked_fill(keys.isnan(), most)
