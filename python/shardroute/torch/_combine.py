"""How a write's updates and the table's rows become one, with the gradients that PyTorch gives."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from shardroute.torch._access import Access, records_gradient
from shardroute.torch._operands import beside, finished, into
from shardroute.torch._shard_tensor import is_distributed

_COMBINERS = {"sum": "sum", "mean": "sum", "amax": "max", "amin": "min"}


def combine(
    access: Access, table: Tensor, combiner: str, updates: Tensor, out: Tensor | None
) -> Tensor:
    """`out` is the table itself for a write in place."""
    if isinstance(updates, Tensor) and isinstance(table, Tensor):
        updates = beside(access.indices[0], updates, table)
        if (
            out is None
            and table.dtype != updates.dtype
            and torch.is_autocast_enabled(table.device.type)
        ):
            wider = torch.promote_types(table.dtype, updates.dtype)
            table, updates = table.to(wider), updates.to(wider)
    if out is table:
        access = access.guarded()
    if combiner == "sum" or not records_gradient(table, updates):
        return into(out, access.write(table, combiner, updates, in_place=out is table))
    # The gradient of a maximum reads the old values, which a write in place is about to replace.
    start = table.clone() if out is table and combiner != "set" else table
    return into(out, _select(access, combiner, finished(start), updates, None))


def reduce_into(
    access: Access,
    table: Tensor,
    reduce: str,
    updates: Tensor,
    include_self: bool,
    out: Tensor | None,
) -> Tensor:
    if reduce not in _COMBINERS:
        raise NotImplementedError(
            f"{access.name} does not serve reduce={reduce!r}; it takes {list(_COMBINERS)}"
        )
    combiner = _COMBINERS[reduce]
    if include_self and reduce != "mean":
        return combine(access, table, combiner, updates, out)
    if out is table:
        access = access.guarded()
    table, updates = finished(table), finished(beside(access.indices[0], updates, table))
    ones = torch.ones_like(updates, dtype=torch.int32)
    counts = access.write(torch.zeros_like(table, dtype=torch.int32), "sum", ones)
    if combiner != "sum":
        return into(
            out,
            _select(
                access, combiner, table.clone() if out is table else table, updates, counts > 0
            ),
        )
    result = access.write(
        table if include_self else table.masked_fill(counts > 0, 0), "sum", updates
    )
    if reduce == "mean":
        counts = counts + 1 if include_self else counts.clamp(min=1)
        result = (
            result / counts if result.is_floating_point() else (result // counts).to(table.dtype)
        )
    return into(out, result)


def _select(
    access: Access, combiner: str, table: Tensor, updates: Tensor, dropped: Tensor | None
) -> Tensor:
    """The table's old values take no part where `dropped` is set."""
    bare = access._replace(indices=())
    return _Select.apply(bare, combiner, table, updates, dropped, *access.indices)  # type: ignore[no-any-return]


def _never_selected(combiner: str, dtype: torch.dtype) -> float:
    if dtype == torch.bool:
        return combiner == "min"
    if dtype.is_floating_point:
        return math.inf if combiner == "min" else -math.inf
    return torch.iinfo(dtype).max if combiner == "min" else torch.iinfo(dtype).min


def _ties(values: Tensor, results: Tensor) -> Tensor:
    return (values == results) | values.isnan()


class _Select(Function):
    """`set`, `max` and `min`.

    As in PyTorch, every entry of a `set` gets its row's gradient, and an old value that ties with
    a maximum takes a share of that even if it is dropped.
    """

    @staticmethod
    def forward(
        ctx: Any,
        access: Access,
        combiner: str,
        table: Tensor,
        updates: Tensor,
        dropped: Tensor | None,
        *indices: Tensor,
    ) -> Tensor:
        start = table.detach()
        if dropped is not None:
            start = start.masked_fill(dropped, _never_selected(combiner, table.dtype))
        result = access._replace(indices=indices).write(start, combiner, updates.detach())
        ctx.access, ctx.sets, ctx.count = access, combiner == "set", len(indices)
        ctx.placements = result.placements if is_distributed(result) else None  # type: ignore[attr-defined]
        ctx.save_for_backward(*indices, *(() if ctx.sets else (table, updates, result, dropped)))
        return result

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Tensor | None, ...]:
        saved, others = ctx.saved_tensors, (None,) * (ctx.count + 1)
        access = ctx.access._replace(indices=tuple(saved[: ctx.count]), is_guarded=False)
        if ctx.placements is not None and cotangent.placements != ctx.placements:
            cotangent = cotangent.redistribute(placements=ctx.placements)
        if ctx.sets:
            of_updates = access.read(cotangent)
            zeros = torch.zeros_like(of_updates)
            of_table = (
                combine(access, cotangent, "set", zeros, None) if ctx.needs_input_grad[2] else None
            )
            if access.name == "index_fill" and ctx.needs_input_grad[3]:
                # Its one value gets each row's gradient once.
                ones = torch.ones_like(of_updates)
                of_updates = of_updates / access.read(
                    access.write(torch.zeros_like(cotangent), "sum", ones)
                )
            return None, None, of_table, of_updates, *others
        table, updates, result, dropped = saved[ctx.count :]
        old_ties, new_ties = (
            _ties(table, result),
            _ties(finished(updates), access.read(result.detach())),
        )
        if dropped is not None:
            # A NaN that was dropped has not become the result.
            old_ties = old_ties & ~(dropped & table.isnan())
        counts = access.write(old_ties.int(), "sum", new_ties.int())
        shares = cotangent / counts.clamp(min=1)
        kept = old_ties if dropped is None else old_ties & ~dropped
        return (
            None,
            None,
            shares.masked_fill(~kept, 0),
            access.read(shares).masked_fill(~new_ties, 0),
            *others,
        )
