"""`torch.nn.functional.embedding`."""

from typing import Unpack

import torch
from torch import Tensor

from shardroute.torch._access import Access, Where, records_gradient
from shardroute.torch._apply import grid_of
from shardroute.torch._collective import collective
from shardroute.torch._padding import numbers_of_all
from shardroute.torch._planned import PlannedIndex, unwrap
from shardroute.torch._row_gradient import Rows, with_row_gradient
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._table import Table


@collective
def embedding(
    input: Tensor | PlannedIndex,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.nn.functional.embedding` on the whole table `weight`. Otherwise as `index_select`."""
    refuse_options("embedding", max_norm, scale_grad_by_freq)
    if weight.ndim != 2:
        raise ValueError(f"the table has {weight.ndim} dimensions, but must have 2")
    ids, token = unwrap(input)
    padding = None if padding_idx is None else padding_row(padding_idx, weight, where)
    if sparse and records_gradient(weight):
        return look_up_sparsely(Table.of_sparse(weight, ids, "embedding"), weight, ids, padding, 1)
    if ids.ndim == 0:
        return embedding(ids.unsqueeze(0), weight, padding, **where).squeeze(0)
    rows = Access("embedding", 0, (ids,), token, **where).read(weight)
    if padding is None or not rows.requires_grad:
        return rows
    return torch.where((ids == padding).unsqueeze(-1), rows.detach(), rows)


def look_up_sparsely(
    table: Table, weight: Tensor, ids: Tensor, padding: int | None, divisor: int
) -> Tensor:
    """For local ids. The table's gradient has only the rows that they name, over `divisor`."""
    rows = Access("embedding", 0, (ids,), **table.where()).read(table.block_of(weight))
    named = ids.to(torch.int64, copy=True).reshape(-1)
    if padding is not None:
        named.masked_fill_(named == padding, -1)
    return with_row_gradient(
        table,
        weight,
        rows,
        lambda cotangent: Rows(named, (cotangent / divisor).reshape(len(named), weight.shape[-1])),
    )


def refuse_options(op: str, max_norm: float | None, scale_grad_by_freq: bool) -> None:
    if max_norm is not None:
        raise NotImplementedError(f"{op} does not serve max_norm, but got {max_norm}")
    if scale_grad_by_freq:
        raise NotImplementedError(f"{op} does not serve scale_grad_by_freq=True")


def padding_row(padding_idx: int, table: Tensor, where: Where) -> int:
    """Counted from the front. That takes the rows of all ranks, if it is negative."""
    sizes = where.get("sizes")
    if is_distributed(table):
        rows = table.shape[0]
    elif sizes is not None:
        rows = sum(sizes)
    elif padding_idx >= 0:
        return padding_idx
    else:
        rows = sum(numbers_of_all(grid_of([], where.get("group")), "padding_idx", [len(table)])[0])
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx is {padding_idx}, but must be from {-rows} to {rows - 1}")
    return padding_idx % rows
