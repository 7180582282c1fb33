"""The switch that routes PyTorch's own spellings through us."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute.torch import _internals, _keys, _spellings
from shardroute.torch._internals import tree_leaves
from shardroute.torch._planned import PlannedIndex
from shardroute.torch._shard_tensor import shard_tensor_class

_HOOK = "__torch_function__"
_NO_HOOK = inspect.getattr_static(DTensor, _HOOK)
_BACKWARDS = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_OPERATORS_IN_PLACE = frozenset(
    f"__{name}__"
    for name in (
        "iadd",
        "isub",
        "imul",
        "itruediv",
        "idiv",
        "ifloordiv",
        "imod",
        "ipow",
        "iand",
        "ior",
        "ixor",
        "ilshift",
        "irshift",
        "setitem",
    )
)
_KEEP_THE_VALUES = (
    "requires_grad_",
    "detach_",
    "share_memory_",
    "squeeze_",
    "unsqueeze_",
    "t_",
    "transpose_",
)


class intercept:
    """Routes every way to read or write a DTensor by position through us, or refuses it by name.

    A local index holds this rank's own positions, except under `implicit_replication`. A call
    switches it for the whole process, and as a context manager it switches back at the end.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._before = _is_on
        _switch(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(self._before)


_is_on = False
_hooked: set[type] = set()


def _switch(enabled: bool) -> None:
    """A hook stays once it is there, since only through it do graphs guard on the switch."""
    global _is_on
    _is_on = bool(enabled)
    uneven = shard_tensor_class()
    if enabled and DTensor not in _hooked:
        _hooked.add(DTensor)
        setattr(DTensor, _HOOK, classmethod(_hook_of_dtensors))
        _internals.forget_compiled_graphs()
    if enabled and uneven and uneven not in _hooked:
        _hooked.add(uneven)
        setattr(uneven, _HOOK, classmethod(_before(inspect.getattr_static(uneven, _HOOK).__func__)))


def _name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "").partition(".")[0]


def _route(
    name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Our op's result, or NotImplemented."""
    if name not in _spellings.NAMES or not _is_on:
        return NotImplemented
    with _internals.without_subclass_hooks():
        return _spellings.route(name, function, args, kwargs)


def _hook_of_plans(
    cls: type,
    function: Callable[..., Any],
    types: tuple[type, ...],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Without one, PyTorch's parser refuses a plan. And Dynamo asks only this one."""
    return _route(_name_of(function), function, args, kwargs or {})


setattr(PlannedIndex, _HOOK, classmethod(_hook_of_plans))


def _hook_of_dtensors(
    cls: type,
    function: Callable[..., Any],
    types: tuple[type, ...],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    kwargs, name = kwargs or {}, _name_of(function)
    result = _route(name, function, args, kwargs)
    if result is NotImplemented:
        for kind in types:
            if kind is not Tensor and not issubclass(kind, DTensor):
                return NotImplemented
        if function in _BACKWARDS:
            return _backward(function, args, kwargs)
        with _internals.without_subclass_hooks():
            result = function(*args, **kwargs)
    if not torch.compiler.is_compiling():
        _write_through(name, args, kwargs)
    return result


def _before(theirs: Callable[..., Any]) -> Callable[..., Any]:
    """A hook for ShardTensors, whose own ops must still see those that ours use."""
    inside: list[None] = []

    def hook(
        cls: type,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Any = None,
    ) -> Any:
        name, result = _name_of(function), NotImplemented
        if name in _spellings.NAMES and _is_on and not inside:
            inside.append(None)
            try:
                result = _spellings.route(name, function, args, kwargs or {})
            finally:
                inside.clear()
        result = theirs(cls, function, types, args, kwargs) if result is NotImplemented else result
        if not inside and not torch.compiler.is_compiling():
            _write_through(name, args, kwargs or {})
        return result

    return hook


def _write_through(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """After `table[5].zero_()`, the table must have changed, although that row was a copy."""
    is_in_place = name in _OPERATORS_IN_PLACE or (
        name[-1:] == "_" and name[-2:] != "__" and name not in _KEEP_THE_VALUES
    )
    target = (
        args[0]
        if is_in_place and args
        else kwargs.get("out", kwargs.get("tensor") if is_in_place else None)
    )
    while isinstance(target, Tensor):
        with _internals.without_subclass_hooks():
            base = _internals.base_of(target)
            copy = target if base is None or _spellings.VIEW_OF in vars(target) else base
            target, key = vars(copy).get(_spellings.VIEW_OF, (None, None))
            if target is not None:
                _keys.write(target, key, copy)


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
