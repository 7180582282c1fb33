"""`table[index]` and its adjoint.

The table is a DTensor, or each rank's block of the indexed dimension. The index is a DTensor, and
then so is the result; or it holds this rank's own positions, and the result is local too.
"""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute._options import Options
from shardroute.torch._apply import apply, frozen
from shardroute.torch._block import like
from shardroute.torch._collective import collective
from shardroute.torch._planned import PlannedIndex, unwrap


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
    hashed: bool = False,
    options: Options | None = None,
) -> Tensor:
    """`torch.index_select` on the whole table. A position equal to `ignore` gathers zeros.

    For local tensors, `group` has the ranks, by default all. `sizes` may state each rank's extent
    of `dim`, and `index_sizes` the length of its index; otherwise the ranks tell each other.
    With `hashed`, the local tables are parts as from `distribute(..., hashed=True)`.
    """
    positions, token = unwrap(index)
    attributes = dim, ignore, frozen(sizes), frozen(index_sizes), hashed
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
    hashed: bool = False,
    options: Options | None = None,
) -> Tensor:
    """`input[index]`, or with `dim=1`, `input[:, index]`. Otherwise as `index_select`.

    The index has any shape, and negative positions count from the end. Local indices may differ
    between ranks in their first extent.
    """
    positions, token = unwrap(index)
    attributes = dim, ignore, frozen(sizes), frozen(index_sizes), hashed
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
    hashed: bool = False,
    options: Options | None = None,
) -> Tensor:
    """`torch.index_add`, for an index of any shape. The result lies as `input` does.

    `source` has the shape of `getitem(input, index, dim=dim)`. The order of the sums is fixed.
    """
    positions, token = unwrap(index)
    attributes = dim, ignore, frozen(sizes), frozen(index_sizes), hashed
    sums = apply("index_add", attributes, (input, positions, source), group, options, token)[0]
    return sums if torch.compiler.is_compiling() else like(input, sums)
