"""Copies that stand for views along a cut dimension.

An op that uses one first brings it up to date, and one that writes to it then writes to its table.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from shardroute.torch import _internals, _keys
from shardroute.torch._call import local_of
from shardroute.torch._operands import from_block
from shardroute.torch._shard_tensor import is_distributed

_KEEP_THE_VALUES = (
    "requires_grad_",
    "detach_",
    "share_memory_",
    "squeeze_",
    "unsqueeze_",
    "t_",
    "transpose_",
)
_NO_USE = (
    "__get__",
    "__repr__",
    "__len__",
    "__hash__",
    "dim",
    "size",
    "stride",
    "numel",
    "is_contiguous",
)


class _View:
    def __init__(self, table: Tensor, key: Any, copy: Any) -> None:
        self.table, self.key, self.writes_seen = table, key, _writes_to(table)
        self._copy, block = weakref.ref(copy), local_of(copy)
        self._block = block.storage_offset(), block.shape, block.stride()
        self._whole = copy.device_mesh, copy.placements, copy.shape

    def copy(self, alias: Tensor) -> Tensor:
        """`data` and `detach` keep only its memory alive."""
        if (copy := self._copy()) is not None:
            return copy  # type: ignore[no-any-return]
        block = local_of(alias)
        return from_block(
            block.new_empty(0).set_(block.untyped_storage(), *self._block), *self._whole
        )


_by_memory: weakref.WeakKeyDictionary[Any, _View] = weakref.WeakKeyDictionary()


def _memory_of(tensor: Tensor) -> Any:
    block = _internals.stored_part(tensor)
    # The result of a functional collective wraps another tensor.
    return getattr(block, "elem", block).untyped_storage()


def _view_behind(value: Any) -> _View | None:
    return _by_memory.get(_memory_of(value)) if is_distributed(value) else None


def _writes_to(tensor: Tensor) -> int | None:
    """Inference mode does not count them."""
    return None if tensor.is_inference() else _internals.writes_to(tensor)


def read(table: Tensor, key: Any) -> Tensor:
    copy = _keys.read(table, key)
    if not torch.compiler.is_dynamo_compiling():
        _by_memory[_memory_of(copy)] = _View(table, key, copy)
    return copy


def refresh(tensor: Any) -> None:
    """Collective, if it stands for a view of a table that has been written since."""
    if (view := _view_behind(tensor)) is None:
        return
    refresh(view.table)
    if view.writes_seen is None or view.writes_seen != _writes_to(view.table):
        view.copy(tensor).copy_(_keys.read(view.table, view.key))
        view.writes_seen = _writes_to(view.table)


def _write_through(tensor: Tensor) -> None:
    if (view := _view_behind(tensor)) is None:
        return
    with torch.set_grad_enabled(torch.is_grad_enabled() and tensor.requires_grad):
        _keys.write(view.table, view.key, view.copy(tensor))
    view.writes_seen = _writes_to(view.table)
    _write_through(view.table)


def _may_write(name: str, kwargs: dict[str, Any]) -> bool:
    is_in_place = (
        name.startswith(("__i", "__setitem")) if name.endswith("__") else name.endswith("_")
    )
    return is_in_place or "out" in kwargs or bool(kwargs.get("inplace"))


def keeping_in_step(name: str, args: Any, kwargs: dict[str, Any], op: Callable[[], Any]) -> Any:
    """The result of an op on those arguments."""
    if torch.compiler.is_dynamo_compiling() or not _by_memory or name in _NO_USE:
        return op()
    with _internals.without_subclass_hooks():
        aliases = [each for each in _internals.tree_leaves((args, kwargs)) if _view_behind(each)]
        for each in aliases:
            refresh(each)
        before = [*map(_writes_to, aliases)]
    result = op()
    with _internals.without_subclass_hooks():
        if name.startswith(("_foreach", "_fused")) and name.endswith("_"):
            # DTensor does not count these writes.
            torch.autograd.graph.increment_version([*filter(is_distributed, args[0])])
        for each, writes in zip(aliases, before, strict=True):
            is_written = _may_write(name, kwargs) if writes is None else writes != _writes_to(each)
            if is_written and name not in _KEEP_THE_VALUES:
                _write_through(each)
    return result
