"""The row that a plain index of no dimensions gives, which in PyTorch is a view."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from shardroute.torch import _internals, _keys
from shardroute.torch._lookups import getitem


class OwnRow(Tensor):
    """Or a view of one. A write into it goes through to the table, and so is collective."""

    _origin: tuple[Tensor, Tensor, Tensor]

    @classmethod
    def read(cls, table: Tensor, position: Tensor) -> Tensor:
        row = getitem(table, position)
        return row if row.is_inference() else cls._of(row, (table, position.clone(), row))

    @classmethod
    def _of(cls, view: Tensor, origin: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        made = view.as_subclass(cls)
        made._origin = origin
        return made

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.clone().__deepcopy__(memo)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if any(kind not in (cls, Tensor) for kind in types):
            args, kwargs = _internals.tree_map_only(
                cls, lambda each: each.as_subclass(Tensor), (args, kwargs)
            )
            return function(*args, **(kwargs or {}))
        leaves = _internals.tree_leaves((args, kwargs))
        origins = [each._origin for each in leaves if type(each) is cls]
        before = [_internals.writes_to(row) for _, _, row in origins]
        with _internals.without_subclass_hooks():
            result = function(*args, **(kwargs or {}))
        for origin, writes in zip(origins, before, strict=True):
            table, position, row = origin
            if _internals.writes_to(row) != writes:
                with torch.set_grad_enabled(torch.is_grad_enabled() and row.requires_grad):
                    _keys.write(table, position, row)
            if (
                type(result) is Tensor
                and result.layout == torch.strided
                and result.untyped_storage() is row.untyped_storage()
            ):
                return cls._of(result, origin)
        return result
