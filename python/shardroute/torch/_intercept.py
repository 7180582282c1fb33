"""The switch that routes PyTorch's own spellings of a lookup through us."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.utils._pytree import tree_leaves

from shardroute.torch._lookups import getitem, index_select
from shardroute.torch._planned import PlannedIndex, unwrap
from shardroute.torch._values import ELEMENT_TYPES, INDEX_TYPES

_HOOK = "__torch_function__"
_NO_HOOK = inspect.getattr_static(DTensor, _HOOK)
_BACKWARDS = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_BY_POSITION = {
    f"{name}{in_place}"
    for name in (
        *("__getitem__", "__setitem__", "embedding", "embedding_bag", "gather", "index_add"),
        *("index_copy", "index_fill", "index_put", "index_reduce", "index_select", "scatter"),
        *("index", "scatter_add", "scatter_reduce", "take", "take_along_dim"),
    )
    for in_place in ("", "_")
}


class intercept:
    """Routes `torch.index_select`, `Tensor.index_select` and `table[index]` on DTensors through us.

    That is where the index is one tensor of int32 or int64, or a plan of one. A local index holds
    this rank's own positions, except under `implicit_replication`. A call switches it for the
    whole process, and as a context manager it switches back at the end.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._before = _is_on
        _switch(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(self._before)


_is_on = False


def _switch(enabled: bool) -> None:
    global _is_on
    _is_on = bool(enabled)
    setattr(DTensor, _HOOK, classmethod(_hook_of_dtensors) if enabled else _NO_HOOK)


def _route(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Our op's result, or NotImplemented."""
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
    return NotImplemented


def _hook_of_plans(
    cls: type,
    function: Callable[..., Any],
    types: tuple[type, ...],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Without one, PyTorch's parser refuses a plan. And Dynamo asks only this one."""
    return _route(function, args, kwargs or {}) if _is_on else NotImplemented


setattr(PlannedIndex, _HOOK, classmethod(_hook_of_plans))


def _hook_of_dtensors(
    cls: type,
    function: Callable[..., Any],
    types: tuple[type, ...],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    kwargs = kwargs or {}
    if (name := getattr(function, "__name__", "").partition(".")[0]) in _BY_POSITION:
        if (routed := _route(function, args, kwargs)) is not NotImplemented:
            return routed
        # The last argument of these is a value, which may be a scalar tensor.
        is_fill = name.startswith(("__setitem__", "index_fill", "index_put")) and not kwargs
        _refuse_local_positions(function, tree_leaves(args[:-1] if is_fill else (args, kwargs)))
    for kind in types:
        if kind is not Tensor and not issubclass(kind, DTensor):
            return NotImplemented
    if function in _BACKWARDS:
        return _backward(function, args, kwargs)
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args, **kwargs)


def _backward(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Unhooks only its own arguments, since a checkpoint's lookups run again within it."""
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, DTensor)]
    for tensor in tensors:
        vars(tensor)[_HOOK] = _NO_HOOK
    try:
        return function(*args, **kwargs)
    finally:
        for tensor in tensors:
            vars(tensor).pop(_HOOK, None)


def _is_ours(table: Any, index: Any) -> bool:
    positions = unwrap(index)[0]
    if not _is_known(table, ELEMENT_TYPES) or not isinstance(positions, Tensor):
        return False
    if isinstance(positions, DTensor):
        return _is_known(positions, INDEX_TYPES)
    return isinstance(index, PlannedIndex) or _holds_own_positions(positions)


def _holds_own_positions(value: Any) -> bool:
    is_local = isinstance(value, Tensor) and not isinstance(value, DTensor)
    return (
        is_local
        and value.dtype in INDEX_TYPES
        and not DTensor._op_dispatcher._allow_implicit_replication
    )


def _refuse_local_positions(function: Callable[..., Any], arguments: list[Any]) -> None:
    """DTensor refuses several itself, but takes a single one to be the same on all ranks."""
    if any(map(_holds_own_positions, arguments)):
        raise TypeError(
            f"{function.__name__} got a DTensor and this rank's own positions, which only "
            "table[index] and index_select may; call the op of shardroute.torch"
        )


def _is_known(tensor: Any, dtypes: Any) -> bool:
    if type(tensor) is not DTensor or tensor.ndim == 0 or tensor.dtype not in dtypes:
        return False
    return all(
        type(each) in (Shard, Replicate) or (type(each) is Partial and each.reduce_op == "sum")
        for each in tensor.placements
    )
