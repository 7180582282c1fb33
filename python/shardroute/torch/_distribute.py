"""A tensor that one rank has, cut over all."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from shardroute.torch import _values
from shardroute.torch._apply import apply, frozen
from shardroute.torch._block import as_block
from shardroute.torch._collective import collective
from shardroute.torch._describe.distribute import NO_CUT, checked_source
from shardroute.torch._grid import Grid
from shardroute.torch._internals import StridedShard
from shardroute.torch._transport import name_of
from shardroute.torch._values import Shape
from shardroute.torch._worlds import current_job


@collective
def distribute(
    tensor: Tensor | None,
    mesh: DeviceMesh | None = None,
    placements: Sequence[Placement] | None = None,
    *,
    src: int = 0,
    group: dist.ProcessGroup | None = None,
    dim: int | None = None,
    sizes: Sequence[int] | None = None,
    zigzag: bool = False,
    hashed: bool = False,
) -> Tensor:
    """Cuts the tensor of rank `src` over all ranks. Its gradient is assembled there again.

    With a `mesh`, gives a DTensor on its device with those `placements`, or `Shard(dim)` on each
    axis. Otherwise gives each rank of `group` its block of `dim`: even, of the given `sizes`, in
    `zigzag` layout, or `hashed`. `dim` is by default 0. `src` counts the ranks of the mesh or the
    group. Such a block tells checkpoints, clipping, DDP and FSDP what it is.

    The other ranks may give None, except under `torch.compile`: there they give any tensor with
    the same shape, type and `requires_grad`, of which one expanded from a scalar is the cheapest.
    """
    if mesh is not None and not isinstance(mesh, DeviceMesh):
        raise TypeError(f"mesh must be a DeviceMesh, but got {type(mesh).__name__}; see group")
    if placements is not None and dim is not None:
        raise ValueError(f"placements name their own dimensions, but got dim={dim} too")
    if mesh is None and placements is not None:
        raise ValueError("placements need a mesh, but got none")
    if mesh is not None and (group is not None or sizes is not None or zigzag):
        raise ValueError("a DTensor has no group, sizes or zigzag, so those go without a mesh")
    if hashed and (mesh is not None or sizes is not None or zigzag):
        raise ValueError("hashed goes without a mesh, sizes or zigzag, but got one of them")
    kind = "hashed" if hashed else "zigzag" if zigzag else "shard"
    cuts = None if placements is None else tuple([_cut_by(each) for each in placements])
    if not torch.compiler.is_compiling():
        tensor = _like_the_source(tensor, mesh, group, src)
    elif tensor is None:
        raise TypeError("under torch.compile, every rank must give a tensor, but got None")
    attributes = src, tuple(tensor.shape), cuts, dim or 0, frozen(sizes), kind
    if tensor.ndim > 0 and _own_rank(mesh, group) != src:
        tensor = tensor[:0]
    if mesh is not None and tensor.device.type != mesh.device_type:
        tensor = tensor.to(mesh.device_type)
    part = apply("distribute", attributes, (tensor,), group if mesh is None else mesh)[0]
    if mesh is not None or torch.compiler.is_compiling():
        return part
    grid, whole = Grid.of_group(None if group is None else name_of(group)), attributes[1]
    dim = (dim or 0) % len(whole)
    spans = None if hashed and grid.size > 1 else _spans(grid, whole[dim], frozen(sizes), zigzag)
    return as_block(part, grid.address, whole, dim, spans)


def _spans(grid: Grid, extent: int, sizes: Shape | None, zigzag: bool) -> list[range]:
    """Those of this rank."""
    if sizes is not None:
        return [range(sum(sizes[: grid.rank]), sum(sizes[: grid.rank + 1]))]
    blocks = _values.even_blocks(extent, grid.size, grid.rank, zigzag)
    return [range(start, start + size) for start, size in blocks]


def _cut_by(placement: Placement) -> int:
    if isinstance(placement, Shard) and not isinstance(placement, StridedShard):
        return int(placement.dim)
    if isinstance(placement, Replicate):
        return NO_CUT
    raise ValueError(f"a placement is {placement!r}, but must be Shard or Replicate")


def _own_rank(mesh: DeviceMesh | None, group: dist.ProcessGroup | None) -> int:
    if mesh is None:
        return int(dist.get_rank(group))
    rank = 0
    for axis, coordinate in enumerate(mesh.get_coordinate() or ()):
        rank = rank * mesh.size(axis) + coordinate
    return rank


def _like_the_source(
    tensor: Tensor | None, mesh: DeviceMesh | None, group: dist.ProcessGroup | None, src: int
) -> Tensor:
    """The source's tensor there, and elsewhere a stand-in that takes no memory."""
    name = None if group is None else name_of(group)
    grid = Grid.of_group(name) if mesh is None else Grid.of_mesh(mesh)
    mine: object = type(tensor).__name__
    if isinstance(tensor, Tensor) and not isinstance(tensor, DTensor) and not tensor.is_meta:
        dtype = str(tensor.dtype).removeprefix("torch.")
        mine = [list(tensor.shape), dtype, tensor.device.type, tensor.requires_grad]
    elif isinstance(tensor, Tensor) and tensor.is_meta:
        mine = "a tensor on the meta device"
    news = current_job().meeting(grid.address).announce(f"distribute(src={src})", mine)
    source = news[checked_source(src, grid) % len(news)]
    if isinstance(source, str):
        raise TypeError(f"rank {src} must give a local tensor with data, but gave {source}")
    if grid.rank == src and tensor is not None:
        return tensor
    shape, dtype, device, requires_grad = source
    scalar = torch.empty((), dtype=getattr(torch, dtype), device=device)
    return scalar.requires_grad_(requires_grad).expand(shape)
