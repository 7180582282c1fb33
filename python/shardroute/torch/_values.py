"""A call's tensors in the dialect's terms. Under tracing, any extent may be symbolic."""

import json
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.distributed.tensor import Partial, Placement, Replicate, Shard

from shardroute.torch import _internals
from shardroute.torch._grid import Grid
from shardroute.torch._internals import StridedShard
from shardroute.torch._shard_tensor import block_sizes, is_distributed, is_shard_tensor

Shape: TypeAlias = tuple[int, ...]

ELEMENT_TYPES = {
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
}
INDEX_TYPES = (torch.int32, torch.int64)
_REDUCTIONS = ("sum", "max", "min")


@dataclass(frozen=True)
class Cut:
    """`shard`, `zigzag` or `hashed`. Any other placement is just its text."""

    dim: int
    kind: str = "shard"
    sizes: str = ""

    @property
    def stated_sizes(self) -> list[int] | None:
        return json.loads(self.sizes) if self.sizes.startswith("[") else None

    def __str__(self) -> str:
        return f"{self.kind}({self.dim}{f', sizes = {self.sizes}' if self.sizes else ''})"


Placed: TypeAlias = Cut | str
REPLICATE = "replicate"


@dataclass(frozen=True)
class Value:
    dtype: torch.dtype
    local: Shape
    whole: Shape | None
    """None unless every rank knows it."""
    placements: tuple[Placed, ...]
    """Empty in a per-rank function."""
    is_dtensor: bool = False
    order: tuple[int, ...] = ()
    """The axes from the outermost cut to the innermost, unless that is from left to right."""
    strided: tuple[Placement, ...] = ()
    """How PyTorch says that."""

    @property
    def ndim(self) -> int:
        return len(self.local)

    @property
    def type(self) -> str:
        return f"tensor<{'?x' * self.ndim}{ELEMENT_TYPES[self.dtype]}>"

    def reduced(self) -> "Value":
        """The same, with `replicate` for `partial`, as results and gradients lie."""
        placements = (REPLICATE if str(p).startswith("partial") else p for p in self.placements)
        return replace(self, placements=tuple(placements))

    def torch_placements(self) -> tuple[Placement, ...]:
        plain = (Shard(p.dim) if isinstance(p, Cut) else Replicate() for p in self.placements)
        return self.strided or tuple(plain)


def placed(placement: Placement, ndim: int, role: str) -> Placed:
    # By exact type, since the subclasses mean something else.
    if isinstance(placement, StridedShard) or type(placement) is Shard:
        return Cut(dimension(placement.dim, ndim, role))
    if type(placement) is Replicate:
        return REPLICATE
    if type(placement) is Partial and placement.reduce_op in _REDUCTIONS:
        return f"partial({placement.reduce_op})"
    raise ValueError(
        f"{role} has the placement {placement!r}, but must have Shard, Replicate, "
        "or Partial with sum, max or min; redistribute it first"
    )


def settled(tensor: Any) -> Any:
    """Finishes a pending reduction that the dialect has no word for, such as a mean."""
    if not is_distributed(tensor):
        return tensor
    placements = [
        Replicate()
        if each.is_partial() and (type(each) is not Partial or each.reduce_op not in _REDUCTIONS)
        else each
        for each in tensor.placements
    ]
    if placements == list(tensor.placements):
        return tensor
    return tensor.redistribute(placements=placements)


def of_tensor(tensor: Any, role: str) -> Value:
    """A DTensor as it lies, or a local tensor with no placements yet."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{role} must be a tensor, but got {type(tensor).__name__}")
    if tensor.dtype not in ELEMENT_TYPES:
        raise TypeError(f"{role} has {tensor.dtype}, but must have one of {list(ELEMENT_TYPES)}")
    if tensor.layout != torch.strided:
        raise TypeError(f"{role} has the layout {tensor.layout}, but must be dense")
    if not is_distributed(tensor):
        return Value(tensor.dtype, tuple(tensor.shape), None, ())
    return _of_distributed(tensor, role)


def _of_distributed(tensor: Any, role: str) -> Value:
    placements = [placed(each, tensor.ndim, role) for each in tensor.placements]
    order = _order_of(tensor, placements, role)
    if is_shard_tensor(tensor):
        placements = [
            replace(cut, sizes=str(block_sizes(tensor, axis)))
            if isinstance(cut, Cut) and placements.count(cut) == 1
            else cut
            for axis, cut in enumerate(placements)
        ]
    is_strided = any(isinstance(each, StridedShard) for each in tensor.placements)
    local, whole = tuple(_internals.stored_part(tensor).shape), tuple(tensor.shape)
    strided = tuple(tensor.placements) if is_strided else ()
    return Value(tensor.dtype, local, whole, tuple(placements), True, order, strided)


def _order_of(tensor: Any, placements: Sequence[Placed], role: str) -> tuple[int, ...]:
    """FSDP cuts the blocks that tensor parallelism has made, whose axes come later in the mesh."""
    inner: list[int] = []
    for axis, placement in enumerate(tensor.placements):
        if not isinstance(placement, StridedShard):
            continue
        later = [n for n in range(axis + 1, len(placements)) if placements[n] == placements[axis]]
        blocks = math.prod(tensor.device_mesh.size(each) for each in later)
        if placement.split_factor != blocks:
            raise ValueError(
                f"{role} has the placement {placement!r}, but its later axes make {blocks} blocks; "
                "redistribute it first"
            )
        inner.insert(0, axis)
    if inner:
        return (*(axis for axis in range(len(placements)) if axis not in inner), *inner)
    for cut in getattr(_internals.spec_of(tensor), "shard_order", None) or ():
        if sorted(cut.mesh_dims) != list(cut.mesh_dims):
            raise ValueError(
                f"{role} is cut by the mesh's axes in the order {cut.mesh_dims}, "
                "but must be cut from left to right; redistribute it first"
            )
    return ()


def of_index(tensor: Tensor, role: str) -> Value:
    if isinstance(tensor, Tensor) and tensor.dtype not in INDEX_TYPES:
        raise TypeError(f"{role} has {tensor.dtype}, but must have torch.int32 or torch.int64")
    return of_tensor(tensor, role)


def in_blocks(
    grid: Grid, value: Value, dim: int, sizes: Sequence[int] | None, argument: int, role: str
) -> Value:
    """A DTensor as it is, or each rank's local tensor as its block of `dim`."""
    if value.is_dtensor:
        if sizes is not None:
            raise ValueError(f"{role} is a DTensor, which has its own sizes, but got {list(sizes)}")
        return value
    dimension(dim, value.ndim, role)
    whole = None
    if sizes is not None:
        sizes = checked_sizes(sizes, grid, role)
        whole = replaced(value.local, dim, (sum(sizes),))
    if len(grid.shape) == 1:
        # `$A.D` stands for each rank's extent D of argument A, until they have told each other.
        cut = Cut(dim, sizes=f"${argument}.{dim}" if sizes is None else str(sizes))
    elif sizes is None or len(set(sizes)) == 1:
        cut = Cut(dim)
    else:
        raise ValueError(
            f"{role} has the sizes {sizes}, but on a mesh of several axes they must be equal"
        )
    return replace(value, whole=whole, placements=(cut,) * len(grid.shape))


def replicated(grid: Grid, value: Value) -> Value:
    """A DTensor as it is, or a local tensor that is the same on all ranks."""
    if value.is_dtensor:
        return value
    return replace(value, whole=value.local, placements=(REPLICATE,) * len(grid.shape))


def require_same_kind(first: Value, first_role: str, second: Value, second_role: str) -> None:
    if first.is_dtensor != second.is_dtensor:
        roles = (first_role, second_role) if first.is_dtensor else (second_role, first_role)
        raise TypeError("{} is a DTensor, so {} must be one too, but is local".format(*roles))


def checked_sizes(sizes: Sequence[int], grid: Grid, role: str) -> list[int]:
    sizes = list(map(operator.index, sizes))
    if len(sizes) != grid.size or min(sizes) < 0:
        raise ValueError(
            f"the sizes of {role} are {sizes}, but must be one for each of {grid.size} ranks, "
            "none of them negative"
        )
    return sizes


def dimension(dim: int, ndim: int, role: str) -> int:
    dim = operator.index(dim)
    if not -ndim <= dim < ndim:
        raise ValueError(f"{role} has {ndim} dimensions, so it has no dimension {dim}")
    return dim % ndim


def replaced(shape: Shape, dim: int, extents: Shape, count: int = 1) -> Shape:
    return shape[:dim] + extents + shape[dim + count :]


def even_blocks(extent: Any, ranks: int, own: int, zigzag: bool) -> list[tuple[Any, Any]]:
    """The start and the size of each that a rank holds, with no guard on a symbolic extent."""
    blocks = (own, 2 * ranks - 1 - own) if zigzag else (own,)
    full = -(-extent // (ranks * len(blocks)))
    starts = [torch.sym_min(block * full, extent) for block in blocks]
    return [(start, torch.sym_min(extent - start, full)) for start in starts]


def local_extent(
    grid: Grid, extent: int, dim: int, placements: Sequence[Placed], coordinates: Sequence[int] = ()
) -> int:
    """What the cuts leave of a dimension to this rank, or to the one at those coordinates.

    Tracing needs this before anything is compiled. Each call checks it against the library's.
    """
    for placement, ranks, own in zip(
        placements, grid.shape, coordinates or grid.coordinates_of(grid.rank), strict=True
    ):
        if placement == Cut(dim, "hashed"):
            extent = (extent + ranks - 1 - own) // ranks
        elif isinstance(placement, Cut) and placement.dim == dim:
            blocks = even_blocks(extent, ranks, own, placement.kind == "zigzag")
            sizes = placement.stated_sizes
            extent = sizes[own] if sizes else sum(size for _, size in blocks)
    return extent


def evenly_cut(
    grid: Grid, dtype: torch.dtype, whole: Shape, placements: Sequence[Placed], is_dtensor: bool
) -> Value:
    local = tuple(local_extent(grid, extent, dim, placements) for dim, extent in enumerate(whole))
    return Value(dtype, local, whole, tuple(placements), is_dtensor)


def require_like(value: Value, role: str, wanted: Value) -> None:
    """In its type and its shape, which for a DTensor is the whole one."""
    found, needed = ((v.whole if value.is_dtensor else v.local) or () for v in (value, wanted))
    if value.dtype != wanted.dtype:
        raise TypeError(f"{role} has {value.dtype}, but must have {wanted.dtype}")
    if found != needed:
        raise ValueError(f"{role} has the shape {list(found)}, but must have {list(needed)}")
