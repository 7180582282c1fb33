"""Pooled lookups."""

from typing import Any, Unpack

import torch
from torch import Tensor

from shardroute.torch._access import Where, records_gradient
from shardroute.torch._apply import apply, grid_of
from shardroute.torch._collective import collective, is_replicated
from shardroute.torch._describe.bags import require_table
from shardroute.torch._embedding import padding_row, refuse_options
from shardroute.torch._grid import ALONE, Grid
from shardroute.torch._lookups import index_select
from shardroute.torch._own_bags import Bags
from shardroute.torch._planned import PlannedIndex, unwrap
from shardroute.torch._row_gradient import BagRows, with_row_gradient
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._table import Table

_KEYWORDS = list(Where.__annotations__)


@collective
def embedding_bag(
    input: Tensor | PlannedIndex,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    *,
    lengths: Tensor | None = None,
    **where: Unpack[Where],
) -> Tensor:
    """`torch.nn.functional.embedding_bag` on the whole table `weight`.

    `input` has a bag in each row, of which `lengths` may say how many ids count; or it is flat,
    with `offsets`. An id equal to `ignore` is left out. The rest is as in `index_select`.
    """
    refuse_options("embedding_bag", max_norm, scale_grad_by_freq)
    if unknown := [each for each in where if each not in _KEYWORDS]:
        raise TypeError(
            f"embedding_bag got the keywords {unknown}, but takes only {_KEYWORDS} beside PyTorch's"
        )
    if padding_idx is not None:
        if where.get("ignore") is not None:
            raise ValueError("padding_idx and ignore mean the same, but got both")
        where["ignore"] = padding_row(padding_idx, weight, where)
    ids, token = unwrap(input)
    bags = bags_of(mode, ids, offsets, include_last_offset, lengths, per_sample_weights)
    if sparse and records_gradient(weight):
        return pool_sparsely(
            Table.of_sparse(weight, ids, "embedding_bag"), weight, bags, where.get("ignore"), 1
        )
    return pool(weight, bags, input if token is not None else None, where)


def bags_of(
    mode: str,
    ids: Any,
    offsets: Tensor | None,
    includes_last: bool,
    lengths: Tensor | None,
    weights: Any,
) -> Bags:
    if getattr(ids, "is_nested", False):
        return Bags(
            mode,
            ids.values(),
            "offsets",
            ids.offsets(),
            None if weights is None else weights.values(),
        )
    if offsets is None:
        return Bags(mode, ids, "" if lengths is None else "lengths", lengths, weights)
    if lengths is not None:
        raise ValueError("bags have lengths or offsets, but got both")
    return Bags(mode, ids, "offsets" if includes_last else "starts", offsets, weights)


def pool(table: Tensor, bags: Bags, planned: Any, where: Where) -> Tensor:
    is_flat = bags.kind in ("offsets", "starts")
    if not isinstance(bags.ids, Tensor) or is_distributed(bags.ids):
        return pool_as_given(table, bags, planned, where)
    if planned is not None or torch.compiler.is_compiling():
        return (_fetch_and_pool if is_flat else pool_as_given)(table, bags, planned, where)
    if where.get("index_sizes") is not None and not is_flat:
        return pool_as_given(table, bags, None, where)
    require_table(table, bags.tensors[-1:] if bags.weights is not None else ())
    grid = grid_of([table], where.get("group"))
    is_alone = is_replicated(table) and not records_gradient(table)
    fitted = bags.fitted(Grid.of_group(ALONE) if is_alone else grid)
    return _trimmed(
        pool_as_given(table, fitted, None, where | {"index_sizes": [len(fitted.ids)] * grid.size}),
        bags,
    )


def pool_sparsely(
    table: Table, weight: Tensor, bags: Bags, ignore: int | None, divisor: int
) -> Tensor:
    """For local bags. The table's gradient has only the rows that they name, over `divisor`."""
    if bags.mode == "max":
        raise NotImplementedError(
            "embedding_bag does not serve sparse=True with the mode 'max', nor does PyTorch"
        )
    fitted = bags.fitted(table.grid)
    pooled = pool_as_given(
        table.block_of(weight), fitted, None, table.where(len(fitted.ids), ignore)
    )
    kept = Bags(*[each.detach().clone() if isinstance(each, Tensor) else each for each in fitted])  # type: ignore[arg-type]
    return _trimmed(
        with_row_gradient(
            table, weight, pooled, lambda rows: BagRows(kept, ignore, rows / divisor)
        ),
        bags,
    )


def _trimmed(pooled: Tensor, bags: Bags) -> Tensor:
    return pooled if len(pooled) == bags.size else pooled[: bags.size]


def pool_as_given(table: Tensor, bags: Bags, planned: Any, where: Where) -> Tensor:
    token = None if planned is None else unwrap(planned)[1]
    tensors = table, *bags.tensors
    return apply(
        "embedding_bag",
        bags.attributes(where),
        tensors,
        where.get("group"),
        where.get("options"),
        token,
    )[0]


def _fetch_and_pool(table: Any, bags: Bags, planned: Any, where: Where) -> Tensor:
    """For offsets of which no shape can be agreed on. A rank fetches rows, and pools alone."""
    ids, offsets, weights = bags.ids, bags.tensors[1], bags.tensors[2:]
    ranks = table.device_mesh if is_distributed(table) else where.get("group")
    is_alone = is_replicated(table) and not records_gradient(table)
    # The pooling must not fail on one rank alone, so all ranks check their offsets together.
    require_table(table, weights)
    slots = torch.arange(count := ids.numel(), device=ids.device)
    checked = (slots, offsets, ids, *[each.detach() for each in weights])
    (slots,) = apply("slots_in_bags", (bags.mode, bags.kind), checked, ALONE if is_alone else ranks)
    ends = (
        offsets if bags.kind == "offsets" else torch.cat([offsets, offsets.new_full((1,), count)])
    )
    # On CUDA a bad offset is reported later, and then only by that check.
    ends = ends.clamp(0, count).cummax(0).values
    rows = index_select(table, 0, ids.where(slots >= 0, 0) if planned is None else planned, **where)
    if (ignore := where.get("ignore")) is not None:
        slots = slots.where(ids.long() != ignore, -1)
    attributes = bags.mode, "offsets", -1, None, None, False
    return apply(
        "embedding_bag", attributes, (rows, slots, ends, *weights), ALONE, where.get("options")
    )[0]
