"""Writes at positions. Tables and indices are as in `index_select`, and results lie as the table.

Each op has a form in place, whose name ends in an underscore.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Unpack

import torch
from torch import Tensor

from shardroute.torch._access import Access, Where
from shardroute.torch._collective import collective
from shardroute.torch._combine import combine, reduce_into
from shardroute.torch._lookups import along, as_list
from shardroute.torch._operands import beside, broadcast
from shardroute.torch._planned import PlannedIndex, unwrap
from shardroute.torch._ranges import front_of
from shardroute.torch._shard_tensor import is_distributed

P = ParamSpec("P")


@collective
def index_add(
    input: Tensor,
    dim: int,
    index: Tensor | PlannedIndex,
    source: Tensor,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.index_add`, for an index of any shape.

    `source` has the shape of `getitem(input, index, dim=dim)`. The order of the sums is fixed.
    """
    positions, token = unwrap(index)
    if getattr(positions, "ndim", 1) == 0 and source.ndim == input.ndim:
        positions = positions.unsqueeze(0)
    addends = source if alpha == 1 else (source * alpha).to(source.dtype)
    return combine(
        Access("index_add", dim, (positions,), token, **where), input, "sum", addends, out
    )


@collective
def index_copy(
    input: Tensor,
    dim: int,
    index: Tensor | PlannedIndex,
    source: Tensor,
    *,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.index_copy`. Of entries that name one row, the last in the whole index wins."""
    positions, token = as_list(index)
    return combine(
        Access("index_copy", dim, (positions,), token, **where), input, "set", source, out
    )


@collective
def index_fill(
    input: Tensor,
    dim: int,
    index: Tensor | PlannedIndex,
    value: Tensor | float,
    *,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.index_fill`."""
    positions, token = as_list(index)
    access = Access("index_fill", dim, (positions,), token, wraps=True, **where)
    return combine(access, input, "set", spread(value, access, input), out)


@collective
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor | PlannedIndex,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.index_reduce`, but for "prod"."""
    positions, token = as_list(index)
    access = Access("index_reduce", dim, (positions,), token, **where)
    return reduce_into(access, input, reduce, source, include_self, out)


@collective
def index_put(
    input: Tensor,
    indices: Sequence[Tensor],
    values: Tensor | float,
    accumulate: bool = False,
    *,
    dim: int = 0,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.index_put`, for integer indices that name adjacent dimensions from `dim` on."""
    access = Access("index_put", dim, tuple(indices), wraps=True, **where)
    return combine(
        access, input, "sum" if accumulate else "set", spread(values, access, input), out
    )


@collective
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | float | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.scatter`, but for "multiply". Of entries that name one element, the last wins."""
    if reduce not in (None, "add"):
        raise NotImplementedError(f"scatter does not serve reduce={reduce!r}; it takes 'add'")
    access, given = along("scatter", input, dim, index, False, where), value if src is None else src
    updates = (
        front_of(given, index.shape) if isinstance(given, Tensor) else spread(given, access, input)
    )
    return combine(access, input, "sum" if reduce else "set", updates, out)


@collective
def scatter_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    *,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.scatter_add`."""
    access = along("scatter_add", input, dim, index, False, where)
    return combine(access, input, "sum", front_of(src, index.shape), out)


@collective
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.scatter_reduce`, but for "prod"."""
    access = along("scatter_reduce", input, dim, index, False, where)
    return reduce_into(access, input, reduce, front_of(src, index.shape), include_self, out)


def spread(value: Any, access: Access, table: Tensor) -> Tensor:
    """A number or a tensor, broadcast to what the access writes."""
    index, shape = access.indices[0], access.shape_of_rows(table)
    if not isinstance(value, Tensor) and is_distributed(index) and len(access.indices) == 1:
        # Like the index, so that no rank holds a row for the entries of all.
        filled = torch.full_like(index, value, dtype=table.dtype)
        for _ in range(0 if access.is_per_element else table.ndim - 1 - access.dim % table.ndim):
            filled = filled.unsqueeze(-1)
        return filled.expand(shape)
    value = beside(index, value, table)
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value.squeeze(0)
    return broadcast(value.to(table.dtype) if value.ndim == 0 else value, shape)


def _in_place(
    op: Callable[Concatenate[Tensor, P], Tensor],
) -> Callable[Concatenate[Tensor, P], Tensor]:
    @wraps(op)
    def update(input: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        kwargs["out"] = input
        return op(input, *args, **kwargs)

    update.__name__ = update.__qualname__ = f"{op.__name__}_"
    return update


index_add_ = _in_place(index_add)
index_copy_ = _in_place(index_copy)
index_fill_ = _in_place(index_fill)
index_put_ = _in_place(index_put)
index_reduce_ = _in_place(index_reduce)
scatter_ = _in_place(scatter)
scatter_add_ = _in_place(scatter_add)
scatter_reduce_ = _in_place(scatter_reduce)
