"""The programs of `table[index]` and of its adjoint."""

import operator
from dataclasses import replace
from functools import partial

from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._block import require_cut
from shardroute.torch._builder import Builder
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import REPLICATE, Cut, Placed, Shape, Value, replaced


def table_and_index(
    grid: Grid,
    dim: int,
    sizes: Shape | None,
    index_sizes: Shape | None,
    hashed: bool,
    table: Tensor,
    index: Tensor,
) -> tuple[int, Value, Value]:
    """With `dim` counted from the front."""
    rows, positions = _values.of_tensor(table, "the table"), _values.of_index(index, "the index")
    if positions.is_dtensor:
        _values.require_same_kind(positions, "the index", rows, "the table")
    elif positions.ndim == 0:
        raise ValueError("a local index has 0 dimensions, but must have at least 1")
    dim = _values.dimension(dim, rows.ndim, "the table")
    require_cut(table, "the table", dim, "hashed" if hashed else "shard")
    if hashed and rows.is_dtensor:
        raise ValueError("the table is a DTensor, which has its own placements, but got hashed")
    rows = _values.in_blocks(grid, rows, dim, sizes, 0, "the table")
    if hashed:
        rows = replace(rows, placements=(Cut(dim, "hashed"),))
    return dim, rows, _values.in_blocks(grid, positions, 0, index_sizes, 1, "the index")


def gathered(grid: Grid, table: Value, dim: int, index: Value) -> Value:
    """It follows the index. Any other axis keeps its cut of the table's other dimensions."""

    def follow(of_table: Placed, of_index: Placed) -> Placed:
        if isinstance(of_index, Cut):
            return replace(of_index, dim=dim + of_index.dim)
        if isinstance(of_table, Cut) and of_table.dim != dim:
            return Cut(of_table.dim if of_table.dim < dim else of_table.dim + index.ndim - 1)
        return REPLICATE

    placements = tuple(map(follow, table.placements, index.placements))
    if index.is_dtensor:
        assert table.whole is not None and index.whole is not None
        whole = replaced(table.whole, dim, index.whole)
        return _values.evenly_cut(grid, table.dtype, whole, placements, is_dtensor=True)
    around = table.whole or table.local
    local = replaced(around, dim, index.local)
    return Value(table.dtype, local, index.whole and replaced(around, dim, index.whole), placements)


def ignoring(ignore: int | None) -> str:
    if ignore is None:
        return ""
    if not -(2**63) <= operator.index(ignore) < 2**63:
        raise ValueError(f"ignore is {ignore}, but must fit in 64 bits")
    return f"ignore {operator.index(ignore)}"


def _holds_its_rows(dim: int, of_table: Placed, of_index: Placed) -> bool:
    if of_table == REPLICATE:
        return of_index == REPLICATE or isinstance(of_index, Cut)
    return isinstance(of_table, Cut) and of_table.dim != dim and of_index == REPLICATE


def gather(
    op: str,
    grid: Grid,
    dim: int,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    hashed: bool,
    *tensors: Tensor,
) -> Description:
    dim, table, index = table_and_index(grid, dim, sizes, index_sizes, hashed, *tensors)
    if op == "index_select" and index.ndim != 1:
        raise ValueError(f"the index has {index.ndim} dimensions, but must have 1; see getitem")
    rows = gathered(grid, table, dim, index)
    words, build = f"dim {dim} {ignoring(ignore)}", Builder([table, index])
    source, positions = build.arguments
    result = build.op(
        f"shard.{op}", source, "[", positions, "]", words, gives=[_builder.like(rows)]
    )
    return Description(
        [table, index],
        [rows],
        build.finish(*result),
        words,
        is_linear=True,
        reads_no_peer=all(map(partial(_holds_its_rows, dim), table.placements, index.placements)),
    )


def index_add(
    grid: Grid,
    dim: int,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    hashed: bool,
    input: Tensor,
    positions: Tensor,
    source: Tensor,
) -> Description:
    dim, table, index = table_and_index(grid, dim, sizes, index_sizes, hashed, input, positions)
    rows, wanted = _values.of_tensor(source, "the source"), gathered(grid, table, dim, index)
    _values.require_same_kind(index, "the index", rows, "the source")
    _values.require_like(rows, "the source", wanted)
    rows = rows if rows.is_dtensor else wanted
    words, build = f"dim {dim} {ignoring(ignore)}", Builder([table, index, rows])
    sums, at, addends = build.arguments
    pieces = "shard.index_add", sums, "[", at, "],", addends, words
    body = build.finish(*build.op(*pieces, gives=[sums], arrow=False))
    return Description([table, index, rows], [table.reduced()], body, words, is_linear=True)
