"""The reads and writes at positions that all spellings come down to."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from shardroute._options import Options
from shardroute.torch._apply import apply, frozen, grid_of, take_step
from shardroute.torch._block import like
from shardroute.torch._call import is_watched, local_of
from shardroute.torch._collective import is_replicated
from shardroute.torch._describe.lookups import broadcast_shape
from shardroute.torch._operands import finished
from shardroute.torch._padding import capacity_for, numbers_of_all, padded
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._task import Step
from shardroute.torch._values import dimension, of_index


class Where(TypedDict, total=False):
    """The keywords that all ops on a table take; see `index_select`."""

    ignore: int | None
    group: dist.ProcessGroup | DeviceMesh | None
    sizes: Sequence[int] | None
    index_sizes: Sequence[int] | None
    hashed: bool
    options: Options | None


class Access(NamedTuple):
    name: str
    dim: int
    indices: tuple[Tensor, ...]
    """For adjacent dimensions, from `dim` on."""
    token: Tensor | None = None
    """That of a planned index."""
    wraps: bool = False
    is_per_element: bool = False
    ignore: int | None = None
    group: dist.ProcessGroup | DeviceMesh | None = None
    sizes: Sequence[int] | None = None
    index_sizes: Sequence[int] | None = None
    hashed: bool = False
    options: Options | None = None
    is_guarded: bool = False
    """Whether a write does nothing if any rank has a bad position. Otherwise it skips those."""

    def read(self, table: Tensor) -> Tensor:
        if self.is_per_element:
            return self._apply("along", (self.name, "", self.wraps, False, False), table)
        op = (
            "getitem"
            if self.wraps
            else "index_select"
            if self.name == "index_select"
            else "embedding"
        )
        if self._is_as_it_travels(table):
            return self._apply(op, (), table)
        dim = dimension(self.dim, table.ndim, "the table")
        flat, shape, count = self._flattened(table)
        rows = flat._apply(op, (), table)
        rows = rows if flat.indices[0].shape[0] == count else rows.narrow(dim, 0, count)
        return (
            rows
            if len(shape) == 1
            else rows.view(*rows.shape[:dim], *shape, *rows.shape[dim + 1 :])
        )

    def guarded(self) -> "Access":
        """For a write in place. A planned index has been checked."""
        if self.token is not None:
            return self
        return self._replace(indices=tuple(map(finished, self.indices)), is_guarded=True)

    def write(
        self, table: Tensor, combiner: str, updates: Tensor, in_place: bool = False
    ) -> Tensor:
        """Only a sum has a gradient here. `in_place` is a wish, which may be denied."""
        in_place = in_place and _may_update(table, updates)
        access = self
        if not self.is_per_element and not self._is_as_it_travels(table, combiner):
            dim = dimension(self.dim, table.ndim, "the table")
            wanted = self.shape_of_rows(table)
            if not isinstance(updates, Tensor) or updates.shape != wanted:
                found = (
                    list(updates.shape) if isinstance(updates, Tensor) else type(updates).__name__
                )
                raise ValueError(f"the source has the shape {found}, but must have {list(wanted)}")
            access, _, count = self._flattened(table, combiner)
            updates = updates.reshape(*wanted[:dim], count, *table.shape[dim + len(self.indices) :])
            updates = padded(updates, dim, access.indices[0].shape[0])
        op = "along" if self.is_per_element else "write"
        attributes = self.name, combiner, self.wraps, in_place, self.is_guarded
        result = access._apply(op, attributes, table, updates)
        if in_place:
            torch.autograd.graph.increment_version([table, local_of(table)])
            return table
        return result if torch.compiler.is_compiling() else like(table, result)

    def shape_of_rows(self, table: Tensor) -> tuple[int, ...]:
        """Of what it reads or writes."""
        entries = broadcast_shape([each.shape for each in self.indices])
        if self.is_per_element:
            return entries
        dim = dimension(self.dim, table.ndim, "the table")
        return (*table.shape[:dim], *entries, *table.shape[dim + len(self.indices) :])

    def step(self, mesh: DeviceMesh, block: Tensor, gradients: Tensor, step: Step) -> None:
        """For one list of local ids, as long on all ranks."""
        attributes = self._attributes((self.name, "sum", self.wraps, True, False))
        take_step("write", attributes, (block, *self.indices, gradients), mesh, step)

    def _apply(
        self, op: str, attributes: tuple[Any, ...], table: Tensor, *updates: Tensor
    ) -> Tensor:
        tensors, attributes = (table, *self.indices, *updates), self._attributes(attributes)
        return apply(op, attributes, tensors, self.group, self.options, self.token)[0]

    def _attributes(self, of_op: tuple[Any, ...]) -> tuple[Any, ...]:
        sizes = frozen(self.sizes), frozen(self.index_sizes)
        return *of_op, self.dim, self.ignore, *sizes, self.hashed

    def _is_as_it_travels(self, table: Tensor, combiner: str = "") -> bool:
        """Otherwise these are a rank's own positions, which become one list."""
        first = self.indices[0]
        if not isinstance(first, Tensor) or not isinstance(table, Tensor) or is_distributed(first):
            return True
        if self.token is not None or self.index_sizes is not None:
            return first.ndim > 0 and len(self.indices) == 1
        return first.ndim == len(self.indices) == 1 and not self._needs_common_length(
            table, combiner
        )

    def _needs_common_length(self, table: Any, combiner: str) -> bool:
        """Most of these are compiled for each length. A mesh of several axes knows no other."""
        if self.token is not None or self.index_sizes is not None or torch.compiler.is_compiling():
            return False
        if not is_distributed(table) or len(table.placements) == 1:
            return self.hashed or combiner == "set" or len(self.indices) > 1
        return not is_replicated(table) or (table.requires_grad and torch.is_grad_enabled())

    def _flattened(
        self, table: Tensor, combiner: str = ""
    ) -> tuple["Access", tuple[int, ...], int]:
        """With the shape that the indices had, and the number of their entries."""
        if any(of_index(each, "the index").is_dtensor for each in self.indices):
            raise TypeError("one index is local, so all must be, but another is a DTensor")
        shape = broadcast_shape([each.shape for each in self.indices])
        indices = tuple([each.expand(shape).reshape(-1) for each in self.indices])
        count = indices[0].shape[0]
        if not self._needs_common_length(table, combiner):
            return self._replace(indices=indices), shape, count
        grid = grid_of([table], self.group)
        (counts,) = numbers_of_all(grid, self.name, [count])
        length, ignore = capacity_for(max(counts)), self.ignore
        indices = tuple(each.long() for each in indices)
        if ignore is None:
            ignore = torch.iinfo(torch.int64).min
            indices = tuple(each.clamp(min=ignore + 1) for each in indices)
        indices = tuple(
            torch.cat([each, each.new_full((length - count,), ignore)]) for each in indices
        )
        return (
            self._replace(indices=indices, ignore=ignore, index_sizes=[length] * grid.size),
            shape,
            count,
        )


def records_gradient(*tensors: Any) -> bool:
    return torch.is_grad_enabled() and any(
        getattr(each, "requires_grad", False) for each in tensors
    )


def _may_update(table: Any, updates: Tensor) -> bool:
    """Whether a call can write to the table's own memory, unseen by autograd and by tracers."""
    if (
        torch.compiler.is_compiling()
        or records_gradient(table, updates)
        or not isinstance(table, Tensor)
    ):
        return False
    is_pending = any(each.is_partial() for each in getattr(table, "placements", ()))
    return not is_pending and not is_watched([local_of(table), local_of(updates)])
