"""The program that cuts the tensor of one rank over all."""

import operator

import torch
from torch import Tensor

from shardroute.torch import _values
from shardroute.torch._builder import Builder
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import Cut, Shape, Value

NO_CUT = -(2**31)
"""Among the dimensions that a mesh's axes cut, since a graph can hold no `Placement`."""


def checked_source(src: int, grid: Grid) -> int:
    if not 0 <= operator.index(src) < grid.size:
        raise ValueError(f"src is {src}, but must be from 0 to {grid.size - 1}")
    return operator.index(src)


def distribute(
    grid: Grid,
    src: int,
    whole: Shape,
    cuts: tuple[int, ...] | None,
    dim: int,
    sizes: Shape | None,
    kind: str,
    tensor: Tensor,
) -> Description:
    given = _values.of_tensor(tensor, "the tensor")
    roots = tuple(f"root({each})" for each in grid.coordinates_of(checked_source(src, grid)))
    cuts = (dim,) * len(grid.shape) if cuts is None else cuts
    if len(cuts) != len(grid.shape):
        raise ValueError(f"got {len(cuts)} placements, but the mesh has {len(grid.shape)} axes")
    placements = [
        _values.REPLICATE
        if cut == NO_CUT
        else Cut(_values.dimension(cut, given.ndim, "the tensor"), kind)
        for cut in cuts
    ]
    part = _values.evenly_cut(grid, given.dtype, whole, placements, grid.mesh is not None)
    if sizes is not None:
        part = _ragged(grid, given.dtype, whole, dim % given.ndim, sizes, kind)
    target = ", ".join(map(str, part.placements))
    build, sharding = Builder([given]), f"to #shard.sharding<@m, [{target}]>"
    moved = build.op(
        "shard.redistribute", *build.arguments, sharding, gives=build.arguments, arrow=False
    )
    body = build.finish(*moved)
    return Description(
        [Value(given.dtype, given.local, whole, roots)], [part], body, f"to {target}"
    )


def _ragged(
    grid: Grid, dtype: torch.dtype, whole: Shape, dim: int, sizes: Shape, kind: str
) -> Value:
    if kind != "shard":
        raise ValueError(f"{kind} has sizes of its own, but got {list(sizes)}")
    each = _values.checked_sizes(sizes, grid, "the parts")
    if sum(each) != whole[dim]:
        raise ValueError(f"the sizes {each} add up to {sum(each)}, but must to {whole[dim]}")
    local = _values.replaced(whole, dim, (each[grid.rank],))
    return Value(dtype, local, whole, (Cut(dim, sizes=str(each)),))
