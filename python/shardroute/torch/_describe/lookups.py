"""The programs that read or write whole rows at positions."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._block import require_cut
from shardroute.torch._builder import Builder, Ref
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._task import Guard, Lookup
from shardroute.torch._values import REPLICATE, Cut, Placed, Shape, Value, replaced


def table_in_blocks(
    grid: Grid, dim: int, sizes: Shape | None, hashed: bool, table: Tensor
) -> tuple[int, Value]:
    """With `dim` counted from the front."""
    rows = _values.of_tensor(table, "the table")
    dim = _values.dimension(dim, rows.ndim, "the table")
    require_cut(table, "the table", dim, "hashed" if hashed else "shard")
    if hashed and rows.is_dtensor:
        raise ValueError("the table is a DTensor, which has its own placements, but got hashed")
    rows = _values.in_blocks(grid, rows, dim, sizes, 0, "the table")
    return dim, replace(rows, placements=(Cut(dim, "hashed"),)) if hashed else rows


def index_in_blocks(
    grid: Grid, table: Value, sizes: Shape | None, index: Tensor, argument: int = 1, dim: int = 0
) -> Value:
    positions = _values.of_index(index, "the index")
    if positions.is_dtensor:
        _values.require_same_kind(positions, "the index", table, "the table")
    elif positions.ndim == 0:
        raise ValueError("a local index has 0 dimensions, but must have at least 1")
    return _values.in_blocks(grid, positions, dim, sizes, argument, "the index")


def _broadcast(grid: Grid, indices: Sequence[Value]) -> Value:
    """Local ones have one shape already. Each axis follows the first index that it cuts."""
    if len(indices) == 1 or not any(each.is_dtensor for each in indices):
        return indices[0]
    for each in indices:
        _values.require_same_kind(indices[0], "one index", each, "another")
    whole = broadcast_shape([each.whole or () for each in indices])
    placements: list[Placed] = [REPLICATE] * len(grid.shape)
    for index in reversed(indices):
        front = len(whole) - index.ndim
        for axis, cut in enumerate(index.placements):
            if isinstance(cut, Cut) and (index.whole or ())[cut.dim] == whole[front + cut.dim]:
                placements[axis] = replace(cut, dim=front + cut.dim)
    return _values.evenly_cut(grid, indices[0].dtype, whole, placements, is_dtensor=True)


def broadcast_shape(shapes: Sequence[Sequence[int]]) -> Shape:
    try:
        return tuple(torch.broadcast_shapes(*shapes))
    except RuntimeError:
        found = ", ".join(str(list(shape)) for shape in shapes)
        raise IndexError(f"the indices have the shapes {found}, but must broadcast") from None


def gathered(grid: Grid, table: Value, dim: int, index: Value, count: int = 1) -> Value:
    """It follows the index, which names `count` dimensions. Other axes keep their cuts."""
    if dim + count > table.ndim:
        raise IndexError(
            f"there are {count} indices, but the table has {table.ndim - dim} dimensions for them"
        )

    def follow(of_table: Placed, of_index: Placed) -> Placed:
        if isinstance(of_index, Cut):
            return replace(of_index, dim=dim + of_index.dim)
        if isinstance(of_table, Cut) and not dim <= of_table.dim < dim + count:
            return Cut(of_table.dim if of_table.dim < dim else of_table.dim + index.ndim - count)
        return REPLICATE

    placements = tuple(map(follow, table.placements, index.placements))
    if index.is_dtensor:
        assert table.whole is not None and index.whole is not None
        whole = replaced(table.whole, dim, index.whole, count)
        return _values.evenly_cut(grid, table.dtype, whole, placements, is_dtensor=True)
    around = table.whole or table.local
    local = replaced(around, dim, index.local, count)
    return Value(
        table.dtype, local, index.whole and replaced(around, dim, index.whole, count), placements
    )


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


def _as_lookup(
    description: Description, combiner: str, dim: int, wraps: bool, ignore: int | None
) -> Description:
    table, index = description.arguments[:2]
    of_table, of_index = (each.placements[0] for each in (table, index))
    shares_index = set(index.placements) == {REPLICATE}
    sizes = [
        cut.stated_sizes
        if isinstance(cut, Cut) and cut.dim == along and len(table.placements) == 1
        else None
        for cut, along in ((of_table, dim), (of_index, 0))
    ]
    return replace(
        description,
        lookup=Lookup(
            combiner,
            dim,
            wraps,
            None if ignore is None else operator.index(ignore),
            shares_index,
            sizes,
        ),
        is_in_blocks=not table.order
        and not index.order
        and all(isinstance(p, Cut) and (p.dim, p.kind) == (dim, "shard") for p in table.placements)
        and (shares_index or all(isinstance(each, Cut) for each in index.placements)),
    )


def _listed(indices: Sequence[Ref]) -> list[str | Ref]:
    return ["[", *[piece for each in indices for piece in (",", each)][1:], "]"]


def gather(
    op: str,
    grid: Grid,
    dim: int,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    hashed: bool,
    input: Tensor,
    *given: Tensor,
) -> Description:
    """Only `getitem` counts from the end."""
    dim, table = table_in_blocks(grid, dim, sizes, hashed, input)
    indices = [
        index_in_blocks(grid, table, index_sizes, each, n) for n, each in enumerate(given, 1)
    ]
    index = _broadcast(grid, indices)
    rows = gathered(grid, table, dim, index, len(indices))
    words, build = f"dim {dim} {ignoring(ignore)}", Builder([table, *indices])
    source, *positions = build.arguments
    if op == "getitem" or index.ndim == 1:
        name = "shard.getitem" if op == "getitem" else "shard.index_select"
        (result,) = build.op(name, source, *_listed(positions), words, gives=[_builder.like(rows)])
    else:
        flat = build.merge(positions[0], 0, index.ndim)
        (result,) = build.op("shard.index_select", source, *_listed([flat]), words, gives=[source])
        result = build.unflatten(result, dim, positions[0])
    description = Description(
        [table, *indices], [rows], build.finish(result), words, is_linear=True
    )
    if len(indices) > 1:
        return description
    is_held = all(map(partial(_holds_its_rows, dim), table.placements, index.placements))
    return _as_lookup(replace(description, reads_no_peer=is_held), "", dim, op == "getitem", ignore)


def write(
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
    *rest: Tensor,
) -> Description:
    """`rest` are the indices, and then the source."""
    dim, table = table_in_blocks(grid, dim, sizes, hashed, input)
    indices = [
        index_in_blocks(grid, table, index_sizes, each, n) for n, each in enumerate(rest[:-1], 1)
    ]
    guard = guard_of(dim, len(indices), wraps, ignore) if is_guarded else None
    if guard:
        indices = [replace(each, dtype=torch.int64) for each in indices]
    index = _broadcast(grid, indices)
    wanted = gathered(grid, table, dim, index, len(indices))
    rows = source_like(rest[-1], index, wanted)
    words = f"dim {dim} {'wrap' * wraps}"
    skipped = guard.filler if guard else ignore
    build = Builder([table, *indices, rows])
    start, *positions, updates = build.arguments
    pieces = f"shard.index_put {combiner}", start, *_listed(positions), ",", updates, words
    description = Description(
        [table, *indices, rows],
        [table.reduced()],
        build.finish(*build.op(*pieces, ignoring(skipped), gives=[start], arrow=False)),
        f"{combiner} {words} {ignoring(ignore)}",
        is_linear=combiner == "sum",
        name=name,
        donates=in_place,
        guard=guard,
    )
    if len(indices) > 1 or combiner == "set" or rows.placements != wanted.placements or rows.order:
        return description
    return _as_lookup(description, combiner, dim, wraps, skipped)


def guard_of(dim: int, indices: int, wraps: bool, ignore: int | None) -> Guard:
    return Guard(dim, indices, wraps, None if ignore is None else operator.index(ignore))


def source_like(source: Tensor, index: Value, wanted: Value) -> Value:
    rows = _values.of_tensor(source, "the source")
    _values.require_same_kind(index, "the index", rows, "the source")
    _values.require_like(rows, "the source", wanted)
    return rows if rows.is_dtensor else wanted
