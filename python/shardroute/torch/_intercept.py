"""The switch that routes PyTorch's own spellings of a lookup through us."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from shardroute.torch._lookups import getitem, index_select
from shardroute.torch._planned import PlannedIndex
from shardroute.torch._values import ELEMENT_TYPES, INDEX_TYPES

_ORIGINAL = inspect.getattr_static(DTensor, "__torch_function__")


class intercept:
    """Routes `torch.index_select`, `Tensor.index_select` and `table[index]` on DTensors through us.

    That is for one tensor of int32 or int64 as the index; all else stays PyTorch's. A call switches
    it for the whole process, and as a context manager it switches back at the end.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._was_enabled = inspect.getattr_static(DTensor, "__torch_function__") is not _ORIGINAL
        _switch(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(self._was_enabled)


def _switch(enabled: bool) -> None:
    hook: object = classmethod(_torch_function) if enabled else _ORIGINAL
    DTensor.__torch_function__ = hook  # type: ignore[assignment,method-assign]


def _torch_function(
    cls: type,
    function: Callable[..., Any],
    types: tuple[type, ...],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    kwargs = kwargs or {}
    if function is Tensor.__getitem__:
        table, key = args
        index = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        if _is_ours(table, index):
            return getitem(table, index)
    elif function is torch.index_select or function is Tensor.index_select:
        given: Any = dict(zip(("input", "dim", "index"), args, strict=False)) | kwargs
        table, dim, index = given.get("input"), given.get("dim"), given.get("index")
        is_plain = len(given) == 3 and isinstance(dim, int)
        if is_plain and _is_ours(table, index) and len(index.shape) == 1:
            return index_select(table, dim, index)
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args, **kwargs)


def _is_ours(table: Any, index: Any) -> bool:
    if type(table) is not DTensor or table.ndim == 0 or table.dtype not in ELEMENT_TYPES:
        return False
    if isinstance(index, PlannedIndex):
        return True
    if not isinstance(index, Tensor) or index.dtype not in INDEX_TYPES:
        return False
    if not isinstance(index, DTensor):
        # PyTorch takes a local scalar for an integer, and gives a DTensor.
        return index.ndim > 0 and _has_plain_placements(table)
    return _has_plain_placements(table) and _has_plain_placements(index)


def _has_plain_placements(tensor: DTensor) -> bool:
    return all(
        type(each) in (Shard, Replicate) or (type(each) is Partial and each.reduce_op == "sum")
        for each in tensor.placements
    )
