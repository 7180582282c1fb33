"""`table[index]` and its adjoint.

The table is a DTensor, or each rank's block of the indexed dimension. The index is a DTensor, and
then so is the result; or it holds this rank's own positions, and the result is local too.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute._options import Options
from shardroute.torch import _builder, _values
from shardroute.torch._apply import apply, frozen
from shardroute.torch._block import like, require_cut
from shardroute.torch._builder import Builder
from shardroute.torch._collective import collective
from shardroute.torch._grid import Grid
from shardroute.torch._planned import PlannedIndex, unwrap
from shardroute.torch._programs import Description, describes
from shardroute.torch._values import REPLICATE, Cut, Placed, Shape, Value, replaced


@collective
def index_select(
    input: Tensor,
    dim: int,
    index: Tensor | PlannedIndex,
    *,
    ignore: int | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
    index_sizes: Sequence[int] | None = None,
    options: Options | None = None,
) -> Tensor:
    """`torch.index_select` on the whole table. A position equal to `ignore` gathers zeros.

    For local tensors, `group` has the ranks, by default all. `sizes` may state each rank's extent
    of `dim`, and `index_sizes` the length of its index; otherwise the ranks tell each other.
    """
    positions, token = unwrap(index)
    attributes = dim, ignore, frozen(sizes), frozen(index_sizes)
    return apply("index_select", attributes, (input, positions), group, options, token)[0]


@collective
def getitem(
    input: Tensor,
    index: Tensor | PlannedIndex,
    *,
    dim: int = 0,
    ignore: int | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
    index_sizes: Sequence[int] | None = None,
    options: Options | None = None,
) -> Tensor:
    """`input[index]`, or with `dim=1`, `input[:, index]`. Otherwise as `index_select`.

    The index has any shape, and negative positions count from the end. Local indices may differ
    between ranks in their first extent.
    """
    positions, token = unwrap(index)
    attributes = dim, ignore, frozen(sizes), frozen(index_sizes)
    if isinstance(positions, Tensor) and positions.ndim == 0 and not isinstance(positions, DTensor):
        rows = apply("getitem", attributes, (input, positions[None]), group, options, token)[0]
        return rows.squeeze(dim)
    return apply("getitem", attributes, (input, positions), group, options, token)[0]


@collective
def index_add(
    input: Tensor,
    dim: int,
    index: Tensor | PlannedIndex,
    source: Tensor,
    *,
    ignore: int | None = None,
    group: dist.ProcessGroup | None = None,
    sizes: Sequence[int] | None = None,
    index_sizes: Sequence[int] | None = None,
    options: Options | None = None,
) -> Tensor:
    """`torch.index_add`, for an index of any shape. The result lies as `input` does.

    `source` has the shape of `getitem(input, index, dim=dim)`. The order of the sums is fixed.
    """
    positions, token = unwrap(index)
    attributes = dim, ignore, frozen(sizes), frozen(index_sizes)
    sums = apply("index_add", attributes, (input, positions, source), group, options, token)[0]
    return sums if torch.compiler.is_compiling() else like(input, sums)


def table_and_index(
    grid: Grid,
    dim: int,
    sizes: Shape | None,
    index_sizes: Shape | None,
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
    require_cut(table, "the table", dim, zigzag=False)
    return (
        dim,
        _values.in_blocks(grid, rows, dim, sizes, 0, "the table"),
        _values.in_blocks(grid, positions, 0, index_sizes, 1, "the index"),
    )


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


def _describe_gather(
    op: str,
    grid: Grid,
    dim: int,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    *tensors: Tensor,
) -> Description:
    dim, table, index = table_and_index(grid, dim, sizes, index_sizes, *tensors)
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


describes("index_select")(partial(_describe_gather, "index_select"))
describes("getitem")(partial(_describe_gather, "getitem"))


@describes("index_add")
def _describe_index_add(
    grid: Grid,
    dim: int,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    input: Tensor,
    positions: Tensor,
    source: Tensor,
) -> Description:
    dim, table, index = table_and_index(grid, dim, sizes, index_sizes, input, positions)
    rows, wanted = _values.of_tensor(source, "the source"), gathered(grid, table, dim, index)
    _values.require_same_kind(index, "the index", rows, "the source")
    _values.require_like(rows, "the source", wanted)
    rows = rows if rows.is_dtensor else wanted
    words, build = f"dim {dim} {ignoring(ignore)}", Builder([table, index, rows])
    sums, at, addends = build.arguments
    pieces = "shard.index_add", sums, "[", at, "],", addends, words
    body = build.finish(*build.op(*pieces, gives=[sums], arrow=False))
    return Description([table, index, rows], [table.reduced()], body, words, is_linear=True)
