"""The switch that routes PyTorch's own spellings through us."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute.torch import _internals, _spellings, _views
from shardroute.torch._internals import tree_leaves
from shardroute.torch._planned import PlannedIndex
from shardroute.torch._shard_tensor import shard_tensor_class

_HOOK = "__torch_function__"
_NO_HOOK = inspect.getattr_static(DTensor, _HOOK)
_BACKWARDS = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)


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
        DTensor.full_tensor = _up_to_date(DTensor.full_tensor)  # type: ignore[method-assign]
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
    if function in _BACKWARDS:
        return _backward(function, args, kwargs)

    def run() -> Any:
        result = _route(name, function, args, kwargs)
        if result is not NotImplemented or not all(
            kind is Tensor or issubclass(kind, DTensor) for kind in types
        ):
            return result
        with _internals.without_subclass_hooks():
            return function(*args, **kwargs)

    return _views.keeping_in_step(name, args, kwargs, run)


def _up_to_date(full_tensor: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """It is a Python method, which no hook sees."""

    @wraps(full_tensor)
    def wrapper(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        return _views.keeping_in_step(
            "full_tensor", [tensor], {}, lambda: full_tensor(tensor, *args, **kwargs)
        )

    return wrapper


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
        name, kwargs = _name_of(function), kwargs or {}
        if inside or not _is_on:
            return theirs(cls, function, types, args, kwargs)

        def run() -> Any:
            result = (
                _spellings.route(name, function, args, kwargs)
                if name in _spellings.NAMES
                else NotImplemented
            )
            return (
                theirs(cls, function, types, args, kwargs) if result is NotImplemented else result
            )

        if function in _BACKWARDS:
            return run()
        inside.append(None)
        try:
            return _views.keeping_in_step(name, args, kwargs, run)
        finally:
            inside.clear()

    return hook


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
