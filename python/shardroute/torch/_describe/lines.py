"""The programs that work on each line along a dimension, or only move a tensor."""

from dataclasses import replace

import torch
from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._builder import Builder
from shardroute.torch._describe.lookups import table_in_blocks
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import REPLICATE, Cut, Placed, Shape, replaced


def same_shape(
    op: str, grid: Grid, dim: int, sizes: Shape | None, flag: str, input: Tensor
) -> Description:
    """`cumsum` or `argsort`, whose result lies as its input does."""
    dim, lines = table_in_blocks(grid, dim, sizes, False, input)
    result = replace(lines.reduced(), dtype=lines.dtype if op == "cumsum" else torch.int64)
    words, build = f"dim {dim} {flag}", Builder([lines])
    body = build.finish(
        *build.op(f"shard.{op}", *build.arguments, words, gives=[_builder.like(result)])
    )
    return Description([lines], [result], body, words, is_linear=op == "cumsum")


def top_k(grid: Grid, dim: int, sizes: Shape | None, k: int, input: Tensor) -> Description:
    """Only the positions, which all ranks that share a line get."""
    dim, lines = table_in_blocks(grid, dim, sizes, False, input)
    if k < 0 or (lines.whole is not None and k > lines.whole[dim]):
        raise ValueError(
            f"k is {k}, but must be from 0 to the extent of dimension {dim}"
            + (f", {lines.whole[dim]}" if lines.whole else "")
        )
    placements = [
        REPLICATE if isinstance(p, Cut) and p.dim == dim else p for p in lines.reduced().placements
    ]
    whole = replaced(lines.whole or lines.local, dim, (k,))
    positions = _values.evenly_cut(grid, torch.int64, whole, placements, lines.is_dtensor)
    words, build = f"dim {dim}", Builder([lines])
    gives = [_builder.like(lines), _builder.like(positions)]
    _, found = build.op(f"shard.top_k {k}", *build.arguments, words, gives=gives)
    return Description([lines], [positions], build.finish(found), f"k {k} {words}", name="topk")


def recut(grid: Grid, placements: tuple[Placed, ...], input: Tensor) -> Description:
    given = _values.of_tensor(input, "the tensor")
    result = _values.evenly_cut(grid, given.dtype, given.whole or (), placements, is_dtensor=True)
    build = Builder([given])
    return Description([given], [result], build.finish(*build.arguments))
