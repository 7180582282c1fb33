"""The sparse gradient of a table. Each rank keeps its own ids, and their rows.

So its size follows the rank's requests, and no count is ever read on the host.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.distributed.tensor import DTensor

from shardroute.torch import _internals
from shardroute.torch._access import Access
from shardroute.torch._apply import apply, take_step
from shardroute.torch._call import is_watched, local_of
from shardroute.torch._internals import tree_leaves, tree_map_only
from shardroute.torch._operands import finished
from shardroute.torch._own_bags import Bags
from shardroute.torch._padding import capacity_for, numbers_of_all, padded
from shardroute.torch._table import Table, update
from shardroute.torch._task import Step
from shardroute.torch._void_steps import failures_in

aten = torch.ops.aten


class Rows(NamedTuple):
    ids: Tensor
    """Of int64. The row of -1 does not count."""
    rows: Tensor
    is_coalesced: bool = False
    """Whether no id occurs twice on all ranks together, and all have equally many."""

    def by_id(self) -> "Rows":
        return self

    def unless(self, is_void: Tensor) -> "Rows":
        return self._replace(ids=self.ids.masked_fill(is_void, -1))

    def step(self, table: Table, block: Tensor, step: Step) -> None:
        """For as many ids on every rank."""
        table.at(self.ids).step(table.mesh, block, self.rows, step)

    def add_to(self, table: Table, block: Tensor, alpha: Any) -> None:
        access = (
            table.at(self.ids)
            if self.is_coalesced
            else Access("a sparse step", 0, (self.ids,), **table.where(ignore=-1))
        )
        update(access, block, "sum", self.rows * alpha)


class BagRows(NamedTuple):
    """A row for each bag, which stands for one for each of its ids."""

    bags: Bags
    ignore: int | None
    rows: Tensor

    def by_id(self) -> Rows:
        ids, homes = self.bags.ids.reshape(-1).long(), self.bags.homes()
        is_left_out = homes < 0 if self.ignore is None else (homes < 0) | (ids == self.ignore)
        homes, rows = homes.clamp(min=0), self.rows
        if self.bags.mode == "mean":
            counts = homes.new_zeros(len(rows)).index_add_(0, homes, (~is_left_out).long())
            rows = rows / counts.clamp(min=1)[:, None]
        rows = rows.index_select(0, homes)
        if self.bags.weights is not None:
            rows *= self.bags.weights.reshape(-1, 1)
        return Rows(ids.masked_fill(is_left_out, -1), rows)

    def unless(self, is_void: Tensor) -> "BagRows":
        """With no id and no bound that could be bad."""
        ignore, bags = -1 if self.ignore is None else self.ignore, self.bags
        bounds = None if bags.bounds is None else bags.bounds.masked_fill(is_void, 0)
        bags = bags._replace(ids=bags.ids.long().masked_fill(is_void, ignore), bounds=bounds)
        return BagRows(bags, ignore, self.rows)

    @property
    def sums_in_its_table(self) -> bool:
        """Narrow rows that are scaled may be summed in a wider copy of it."""
        return self.rows.itemsize > 2 or (self.bags.mode == "sum" and self.bags.weights is None)

    def step(self, table: Table, block: Tensor, step: Step) -> None:
        tensors = block, *self.bags.tensors, self.rows
        take_step("embedding_bag_add", self._attributes(table), tensors, table.mesh, step)

    def add_to(self, table: Table, block: Tensor, alpha: Any) -> None:
        if is_watched([block]):
            return self.by_id().add_to(table, block, alpha)
        tensors = block, *self.bags.tensors, self.rows * alpha
        apply("embedding_bag_add", self._attributes(table), tensors, table.mesh)
        torch.autograd.graph.increment_version(block)

    def _attributes(self, table: Table) -> tuple[object, ...]:
        return self.bags.attributes(table.where(len(self.bags.ids), self.ignore))


Part = Rows | BagRows


class RowGradient(Tensor):
    """It adds up, scales and has a norm at the cost of its rows. Other ops make it dense."""

    table: Table
    parts: list[Part]
    failures: int | None
    """Those of its world at its first lookup; see `failures_in`."""

    @staticmethod
    def __new__(cls, table: Table, model: Any, parts: list[Part]) -> "RowGradient":
        made = _internals.make_wrapper_subclass(
            cls, model.shape, dtype=model.dtype, device=model.device
        )
        made.table, made.parts, made.failures = table, parts, getattr(model, "failures", None)
        return made

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"RowGradient(size={tuple(self.shape)}, dtype={self.dtype})"

    def coalesced(self) -> Rows:
        """Collective. Of the entries that have one id, the last gets the sum of all."""
        if len(self.parts) == 1 and isinstance(self.parts[0], Rows) and self.parts[0].is_coalesced:
            return self.parts[0]
        table, (ids, rows, _) = self.table, self._evenly_listed()
        count = len(ids)
        if not ids.is_cpu:
            # Their lookup reports the bad ones, and once is enough.
            ids = ids.masked_fill((ids < 0) | (ids >= table.rows), -1)
        (leaders, leads), sizes = table.leaders_of(ids), (count,) * table.grid.size
        # Most entries lead their own id, and so have nothing to send.
        followers = Access(
            "a sparse step",
            0,
            (leaders.masked_fill_(leads, -1),),
            ignore=-1,
            group=table.mesh,
            sizes=sizes,
            index_sizes=sizes,
        )
        sums = rows.clone()
        update(followers, sums, "sum", rows)
        self.parts[:] = [found := Rows(ids.where(leads, -1), sums, is_coalesced=True)]
        return found

    def listed(self) -> Rows:
        """All of this rank's parts as one."""
        parts = [each.by_id() for each in self.parts]
        if len(parts) == 1:
            return Rows(parts[0].ids, parts[0].rows)
        ids = torch.zeros(0, dtype=torch.int64, device=self.device)
        rows = torch.zeros(0, self.shape[-1], dtype=self.dtype, device=self.device)
        return Rows(
            torch.cat([ids, *[each.ids for each in parts]]),
            torch.cat([rows, *[each.rows for each in parts]]),
        )

    def _evenly_listed(self) -> Rows:
        """Collective. With one of a few lengths, the same on all ranks."""
        (ids, rows, _), call = self.listed(), f"a sparse step of table {self.table.number}"
        count = capacity_for(max(numbers_of_all(self.table.grid, call, [len(ids)])[0]))
        return Rows(padded(ids, 0, count, -1), padded(rows, 0, count))

    def unless(self, is_void: Tensor) -> "RowGradient":
        """The same, but with no rows if that scalar is set."""
        return RowGradient(self.table, self, [each.unless(is_void) for each in self.parts])

    def moved_to(self, weight: Tensor) -> "RowGradient":
        """To its type and its device."""
        ids, rows, _ = self.listed()
        part = Rows(ids.to(weight.device), rows.to(weight.device, weight.dtype))
        return RowGradient(self.table, weight, [part])

    def step(self, weight: Tensor, step: Step) -> None:
        """Collective. The owner of each row sums its gradient, and takes the step."""
        only = self.parts[0] if len(self.parts) == 1 else None
        if only is None or not (
            only.is_coalesced if isinstance(only, Rows) else only.sums_in_its_table
        ):
            only = self._evenly_listed()
        only.step(self.table, self.table.block_of(weight), step)

    def add_to(self, tensor: Tensor, alpha: Any = 1) -> None:
        """Collective. In place, for a tensor that lies as the table does."""
        for part in self.parts:
            part.add_to(self.table, self.table.block_of(tensor), alpha)

    def to_dense(self, *_: Any, **__: Any) -> Any:
        """Collective. As a DTensor like the table."""
        dense = self.table.zeros(self.shape[-1], self.dtype, self.device)
        self.add_to(dense)
        return dense

    def full_tensor(self) -> Tensor:
        return self.to_dense().full_tensor()  # type: ignore[no-any-return]

    def to_local(self) -> Tensor:
        return self.to_dense().to_local()  # type: ignore[no-any-return]

    def _scale(self, factor: Any) -> "RowGradient":
        factor = local_of(finished(factor))
        if isinstance(factor, Tensor) and factor.numel() != 1:
            raise TypeError(
                f"a sparse gradient is scaled by the shape {list(factor.shape)}, "
                "but must be by one number"
            )
        self.parts[:] = [
            each._replace(rows=(each.rows * factor).to(self.dtype)) for each in self.parts
        ]
        return self

    def _norm(self, order: float = 2, dtype: torch.dtype | None = None) -> Tensor:
        ids, rows, _ = self.coalesced()
        own = torch.linalg.vector_norm(rows.where(ids[:, None] >= 0, 0), order, dtype=dtype)
        return torch.linalg.vector_norm(self.table.from_all_ranks(own), order)  # type: ignore[no-any-return]

    def _unscale(self, found: Tensor, factor: Tensor) -> None:
        """All ranks must skip the step that one has an infinite gradient in."""
        if self.parts:
            _internals.unscale([each.rows for each in self.parts], found, factor)
        found.copy_(self.table.from_all_ranks(found).amax(0))

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        with _internals.without_subclass_hooks():
            # A DTensor in front would take the op, and not know what this is.
            if name in _ON_LISTS:
                return _ON_LISTS[name](function, *args, **kwargs)
            if (
                any(isinstance(each, DTensor) for each in tree_leaves(args[:1]))
                and name != "__set__"
            ):
                args, kwargs = tree_map_only(cls, cls.to_dense, (args, kwargs))
            return function(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs, kind, (first, *rest) = kwargs or {}, op.overloadpacket, args
        if isinstance(first, cls):
            if kind in (aten.detach, aten.alias):
                return cls(first.table, first, first.parts)
            if kind is aten.clone:
                return cls(first.table, first, list(first.parts))._scale(1)
            if kind in (aten.add, aten.add_) and isinstance(rest[0], cls) and not kwargs:
                total = first if kind is aten.add_ else cls(first.table, first, list(first.parts))
                known = [each.failures for each in (total, rest[0]) if each.parts]
                total.failures = min((each for each in known if each is not None), default=None)
                total.parts.extend(rest[0].parts)
                return total
            if kind in (aten.mul_, aten.div_) and not kwargs:
                return first._scale(rest[0] if kind is aten.mul_ else 1 / rest[0])
            if kind is aten.zero_:
                first.parts.clear()
                return first
            if kind is aten.linalg_vector_norm and not any(rest[1:]) and (not rest or rest[0] > 0):
                return first._norm(*rest[:1], **kwargs)
        if _internals.writes_in_place(op) and any(
            isinstance(each, cls) for each in tree_leaves(first)
        ):
            raise NotImplementedError(
                f"a sparse gradient does not serve {op}; assign its to_dense() first"
            )
        args, kwargs = tree_map_only(cls, cls.to_dense, (args, kwargs))
        return op(*args, **kwargs)


def _unscale_all(
    function: Callable[..., Any], gradients: list[Tensor], found: Tensor, factor: Tensor
) -> None:
    if others := [each for each in gradients if not isinstance(each, RowGradient)]:
        with _internals.with_subclass_hooks():
            function(others, found, factor)
    for each in gradients:
        if isinstance(each, RowGradient):
            each._unscale(found, factor)


_ON_LISTS: dict[str, Callable[..., Any]] = {
    "_amp_foreach_non_finite_check_and_unscale_": _unscale_all,
    "_foreach_zero_": lambda _, tensors: [each.zero_() for each in tensors],
}


def with_row_gradient(
    table: Table, weight: Tensor, result: Tensor, part: Callable[[Tensor], Part]
) -> Tensor:
    """The result of a lookup, whose cotangent `part` turns into a share of the gradient."""
    table.has_sparse_gradient = True
    return _Record.apply(table, part, weight, result)  # type: ignore[no-any-return]


class _Model(NamedTuple):
    """What a gradient takes from its weight and its lookup."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device
    failures: int


class _Record(Function):
    @staticmethod
    def forward(
        ctx: Any, table: Table, part: Callable[[Tensor], Part], weight: Tensor, result: Tensor
    ) -> Tensor:
        ctx.table, ctx.part = table, part
        ctx.model = _Model(
            weight.shape, weight.dtype, weight.device, failures_in(table, result.device)
        )
        # Not the input itself, which would make a view that nothing may write to.
        return result.detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, cotangent: Tensor) -> tuple[None, None, Tensor, Tensor]:
        return (
            None,
            None,
            RowGradient(ctx.table, ctx.model, [ctx.part(local_of(cotangent))]),
            cotangent,
        )
