"""The programs that read or write single elements along one dimension."""

from dataclasses import replace

import torch
from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._builder import Builder
from shardroute.torch._describe.lookups import (
    guard_of,
    ignoring,
    index_in_blocks,
    source_like,
    table_in_blocks,
)
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import Cut, Placed, Shape, Value


def _elements(grid: Grid, table: Value, dim: int, index: Value) -> Value:
    """They follow the index. Any other axis keeps its cut of the table's other dimensions."""
    extents, asked = (
        each.whole if each.is_dtensor and each.whole else each.local for each in (table, index)
    )
    if len(asked) != len(extents) or any(
        n != dim and asked[n] > extents[n] for n in range(len(asked))
    ):
        raise ValueError(
            f"the index has the shape {list(asked)}, but must have the dimensions of the table's "
            f"{list(extents)}, and be no longer in any but {dim}"
        )
    if not index.is_dtensor:
        return replace(index, dtype=table.dtype)

    def follow(of_table: Placed, of_index: Placed) -> Placed:
        is_kept = (
            isinstance(of_table, Cut)
            and of_table.dim != dim
            and asked[of_table.dim] == extents[of_table.dim]
        )
        return (
            of_table if is_kept and not isinstance(of_index, Cut) and not table.order else of_index
        )

    placements = tuple(map(follow, table.placements, index.reduced().placements))
    return _values.evenly_cut(grid, table.dtype, asked, placements, is_dtensor=True)


def along(
    grid: Grid,
    name: str,
    combiner: str,
    wraps: bool,
    in_place: bool,
    is_guarded: bool,
    dim: int,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    hashed: bool,
    input: Tensor,
    given: Tensor,
    *source: Tensor,
) -> Description:
    """Without a combiner, it reads."""
    dim, table = table_in_blocks(grid, dim, sizes, hashed, input)
    index = index_in_blocks(grid, table, index_sizes, given, dim=min(dim, max(given.ndim - 1, 0)))
    guard = guard_of(dim, 1, wraps, ignore) if is_guarded else None
    if guard:
        index = replace(index, dtype=torch.int64)
    elements = _elements(grid, table, dim, index)
    arguments = [table, index, *(source_like(each, index, elements) for each in source)]
    words, build = f"dim {dim} {'wrap' * wraps}", Builder(arguments)
    skipped = ignoring(guard.filler if guard else ignore)
    start, positions, *updates = build.arguments
    if combiner:
        pieces = f"shard.put_along {combiner}", start, "[", positions, "],", updates[0], words
        result = build.op(*pieces, skipped, gives=[start], arrow=False)
    else:
        reading = "shard.take_along", start, "[", positions, "]", words, skipped
        result = build.op(*reading, gives=[_builder.like(elements)])
    return Description(
        arguments,
        [table.reduced() if combiner else elements],
        build.finish(*result),
        f"{combiner} {words} {ignoring(ignore)}",
        is_linear=combiner in ("", "sum"),
        name=name,
        donates=in_place,
        guard=guard,
    )
