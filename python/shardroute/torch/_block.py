"""A rank's block of a larger tensor, which says so to those of PyTorch's tools that must know."""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from shardroute.torch import _internals
from shardroute.torch._internals import tree_map_only
from shardroute.torch._transport import Address

_LAYOUT = ("global_shape", "global_offsets", "local_offsets", "local_sizes")
"""What `torch.distributed.checkpoint` looks for, in the releases that have its protocol."""

_MARKS = ("_address", "_cut", *_LAYOUT)

_KEEP_THE_LAYOUT = {
    *("clone", "contiguous", "data", "detach", "grad", "pin_memory", "normalize", "dropout"),
    *("bfloat16", "cpu", "cuda", "double", "float", "half", "int", "long", "to", "type", "type_as"),
    *("empty_like", "full_like", "ones_like", "rand_like", "randn_like", "zeros_like"),
    *("getitem", "reshape", "view", "view_as", "rdiv", "rpow", "rsub"),
}
"""If the shape stays. So do all pointwise ops."""

CORRECTIONS: dict[str, Callable[..., Any]] = {}
"""By the name of a function. Each runs in its place, and is given it and its arguments."""

_marks_of_storage: Any = WeakIdKeyDictionary()


class Block(Tensor):
    """A local tensor in all other ways. Copies, gradients and optimizers' states stay blocks."""

    _address: Address
    _cut: tuple[int, str] | None
    """The dimension, and the name of its placement. None if there is only one rank."""
    global_shape: tuple[int, ...]

    @property
    def members(self) -> tuple[int, ...]:
        return self._address.members

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind not in (Block, Tensor) for kind in types):
            args, kwargs = tree_map_only(Block, _plain, (args, kwargs))
            return function(*args, **kwargs)
        with _internals.without_subclass_hooks():
            if torch.compiler.is_compiling():
                return function(*args, **kwargs)
            name = getattr(function, "__name__", "")
            name = function.__self__.__name__ if name == "__get__" else name  # type: ignore[attr-defined]
            if name in CORRECTIONS:
                return CORRECTIONS[name](function, *args, **kwargs)
            result = function(*args, **kwargs)
            if not _keeps_layout(name) or "out" in kwargs:
                return result
            if isinstance(result, list | tuple) and name.startswith("_foreach"):
                return type(result)(map(like, args[0], result))
            if any(result is each for each in args):
                return result
            return like(next((each for each in args if type(each) is Block), None), result)

    def __copy__(self) -> Tensor:
        return self.detach().requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        made = copy.deepcopy(_plain(self.detach()), memo).requires_grad_(self.requires_grad)
        made.grad = copy.deepcopy(self.grad, memo) if self.is_leaf else None
        made.__class__ = Block
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As a plain tensor, which any process can load. Its groups mean nothing there."""
        stored = _plain(self.detach()).requires_grad_(self.requires_grad)
        if isinstance(self, nn.Parameter):
            stored = nn.Parameter(stored, self.requires_grad)
        vars(stored).update(
            (k, v) for k, v in vars(self).items() if k not in ("_address", "_cut", "_is_param")
        )
        return stored.__reduce_ex__(protocol)


def as_block(
    tensor: Tensor, address: Address, whole: Sequence[int], dim: int, spans: list[range] | None
) -> Tensor:
    """In place. It has these `spans` of the whole one's `dim` in a row, or none if it is hashed."""
    if type(tensor) is Tensor:
        kind = "hashed" if spans is None else "zigzag" if len(spans) > 1 else "shard"
        cut = (dim, kind) if len(address.members) > 1 else None
        marks: dict[str, Any] = {"_address": address, "_cut": cut}
        if spans is not None:
            marks |= _layout_of(whole, dim, spans)
        tensor.__class__ = Block
        vars(tensor).update(marks)
        _marks_of_storage[tensor.untyped_storage()] = tensor.shape, marks
    return tensor


def _layout_of(whole: Sequence[int], dim: int, spans: list[range]) -> dict[str, Any]:

    def along(number: int, rest: Sequence[int] = (0,) * len(whole)) -> tuple[int, ...]:
        return (*rest[:dim], number, *rest[dim + 1 :])

    # A checkpoint keeps one of the chunks that start alike, which might be an empty one.
    spans = [span for span in spans if span or not whole[dim]]
    return {
        "global_shape": tuple(whole),
        "global_offsets": tuple(along(span.start) for span in spans),
        "local_offsets": tuple(along(sum(map(len, spans[:n]))) for n in range(len(spans))),
        "local_sizes": tuple(along(len(span), whole) for span in spans),
    }


def adopt(table: Tensor) -> None:
    """Makes a parameter a block if its `data` has been set to one, which no hook can see."""
    if type(table) is nn.Parameter and _marks_of_storage:
        shape, marks = _marks_of_storage.get(table.untyped_storage(), (None, {}))
        if shape == table.shape:
            table.__class__ = Block  # type: ignore[assignment]
            vars(table).update(marks, _is_param=True)


def require_cut(tensor: Tensor, role: str, dim: int, kind: str) -> None:
    def words(dim: int, kind: str) -> str:
        how = {"shard": "in blocks", "zigzag": "in zigzag", "hashed": "with hashed=True"}[kind]
        return f"{how} along dimension {dim}"

    found = getattr(tensor, "_cut", None)
    if found is not None and found != (dim, kind):
        raise ValueError(f"{role} was distributed {words(*found)}, but must be {words(dim, kind)}")


def like(model: Any, tensor: Any) -> Any:
    """Makes a plain tensor of its shape a block too, in place, if the model is one."""
    if type(model) is Block and type(tensor) is Tensor and tensor.shape == model.shape:
        tensor.__class__ = Block
        vars(tensor).update((key, vars(model)[key]) for key in _MARKS if key in vars(model))
    return tensor


@cache
def _keeps_layout(name: str) -> bool:
    name = name.removeprefix("_foreach").strip("_")
    op: Any = getattr(torch.ops.aten, name or "?", None)
    overloads = op.overloads() if hasattr(op, "overloads") else ()
    is_pointwise = any(torch.Tag.pointwise in getattr(op, each).tags for each in overloads)
    return is_pointwise or name in _KEEP_THE_LAYOUT


def _plain(block: Tensor) -> Tensor:
    with _internals.without_subclass_hooks():
        return block.as_subclass(Tensor)
