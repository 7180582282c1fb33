"""The switch that routes PyTorch's own spellings of a lookup through us."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.utils._pytree import tree_leaves

from shardroute.torch._lookups import getitem, index_select
from shardroute.torch._planned import unwrap
from shardroute.torch._values import ELEMENT_TYPES, INDEX_TYPES

_HOOK = "__torch_function__"
_NO_HOOK = inspect.getattr_static(DTensor, _HOOK)
_BACKWARDS = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)


class intercept:
    """Routes `torch.index_select`, `Tensor.index_select` and `table[index]` on DTensors through us.

    That is where the index is one DTensor of int32 or int64, or a plan of one; all else stays
    PyTorch's. A call switches it for the whole process, and as a context manager it switches back
    at the end.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._before = inspect.getattr_static(DTensor, _HOOK)
        setattr(DTensor, _HOOK, classmethod(_torch_function) if enabled else _NO_HOOK)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        setattr(DTensor, _HOOK, self._before)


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
    """PyTorch takes a local index for a replicated one, and a scalar for a view."""
    index = unwrap(index)[0]
    return _is_known(table, ELEMENT_TYPES) and _is_known(index, INDEX_TYPES)


def _is_known(tensor: Any, dtypes: Any) -> bool:
    if type(tensor) is not DTensor or tensor.ndim == 0 or tensor.dtype not in dtypes:
        return False
    return all(
        type(each) in (Shard, Replicate) or (type(each) is Partial and each.reduce_op == "sum")
        for each in tensor.placements
    )
