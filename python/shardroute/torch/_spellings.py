"""PyTorch's spellings of an op by position, and which of ours each one is."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate, Shard

from shardroute.torch import _internals, _keys, _lines, _lookups, _views, _writes
from shardroute.torch._bags import embedding_bag
from shardroute.torch._embedding import embedding
from shardroute.torch._operands import broadcast, cut_dims, everywhere, finished, from_block
from shardroute.torch._own_row import OwnRow
from shardroute.torch._planned import PlannedIndex
from shardroute.torch._ranges import joined, own_span
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._values import dimension

_WITH_AN_INDEX: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(_lookups, name)
        for name in ("gather", "index_select", "take", "take_along_dim")
    },
    **{
        name + end: getattr(_writes, name + end)
        for name in (
            "index_add",
            "index_copy",
            "index_fill",
            "index_reduce",
            "scatter",
            "scatter_add",
            "scatter_reduce",
        )
        for end in ("", "_")
    },
}
_ON_LINES: dict[str, tuple[Callable[..., Any], int]] = {
    "argsort": (_lines.argsort, 1),
    "cumsum": (_lines.cumsum, 1),
    "cumsum_": (_lines.cumsum_, 1),
    "sort": (_lines.sort, 1),
    "topk": (_lines.topk, 2),
}
"""With the place of `dim` among the arguments."""
_FILLS = {"new_zeros": 0, "new_ones": 1, "new_empty": 0, "new_full": None}
_JOINS = ("cat", "concat", "concatenate")
_REFUSED = (
    *("put", "put_", "masked_scatter", "masked_scatter_", "_embedding_bag", "_index_put_impl_"),
    *("diagonal_scatter", "as_strided_scatter"),
    *(
        "_unsafe_index",
        "_unsafe_index_put",
        "_unsafe_masked_index",
        "_unsafe_masked_index_put_accumulate",
    ),
)
_BY_KEY = (
    "__getitem__",
    "__setitem__",
    "index",
    "index_put",
    "index_put_",
    "select",
    "narrow",
    "masked_select",
    "select_scatter",
    "slice_scatter",
    "chunk",
    "split",
    "split_with_sizes",
    "tensor_split",
    "diagonal",
)
NAMES = frozenset(
    [
        *_WITH_AN_INDEX,
        *_ON_LINES,
        *_FILLS,
        *_JOINS,
        *_REFUSED,
        *_BY_KEY,
        "embedding",
        "embedding_bag",
    ]
)


def route(
    name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Our op's result, or NotImplemented for what DTensor does as well."""
    if "axis" in kwargs:
        kwargs = {"dim" if key == "axis" else key: each for key, each in kwargs.items()}
    for keyword in ("input", "self", "tensors"):
        if not args and keyword in kwargs:
            args, kwargs = (kwargs[keyword],), {k: v for k, v in kwargs.items() if k != keyword}
    table = args[0]
    if name in _FILLS:
        return _filled(name, *args, **kwargs)
    if name in _ON_LINES:
        op, place = _ON_LINES[name]
        dim = args[place] if len(args) > place else kwargs.get("dim", -1)
        return op(*args, **kwargs) if _is_cut(table, dim) else NotImplemented
    if _internals.replicates_implicitly():
        args, kwargs = _replicate_plain_tensors(args, kwargs)
    if name in _JOINS:
        return _join(*args, **kwargs)
    result = _route_indexing(name, function, args, kwargs)
    if (
        result is NotImplemented
        or args[0] is table
        or not (name.endswith("_") and name != "__getitem__")
    ):
        return result
    # A plain table has been written through a DTensor that stood for it.
    return table.copy_(args[0].to_local()) if args[0].requires_grad else table


def _route_indexing(
    name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if function is F.embedding or function is F.embedding_bag:
        op: Any = embedding if function is F.embedding else embedding_bag
        return op(*args, **kwargs) if is_distributed(args[1]) else NotImplemented
    table = args[0]
    if not is_distributed(table) or table.ndim == 0:
        return NotImplemented
    if name == "embedding":
        return _aten_embedding(*args, **kwargs)
    if name in _BY_KEY:
        return _BY_NAME[name](*args, **kwargs)
    tensors = [
        each
        for each in _leaves([*args, *kwargs.values()])
        if isinstance(each, (Tensor, PlannedIndex))
    ]
    if name != "index_select" and all(
        is_distributed(each) and not cut_dims(each) for each in tensors
    ):
        return NotImplemented
    if name not in _WITH_AN_INDEX:
        raise NotImplementedError(
            f"{name} is not served on a cut table or with a rank's own positions; use brackets or "
            "index_put, or replicate the tensors first"
        )
    return _WITH_AN_INDEX[name](*args, **kwargs)


def _leaves(values: Any) -> list[Any]:
    return [
        leaf for each in values for leaf in (each if isinstance(each, (list, tuple)) else [each])
    ]


def _is_cut(table: Any, dim: Any) -> bool:
    return (
        is_distributed(table)
        and isinstance(dim, int)
        and -table.ndim <= dim < table.ndim
        and dim % table.ndim in cut_dims(table)
    )


def _replicate_plain_tensors(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    models = [each for each in _leaves([*args, *kwargs.values()]) if is_distributed(each)]

    def convert(value: Any) -> Any:
        if isinstance(value, (list, tuple)) and any(isinstance(each, Tensor) for each in value):
            return type(value)([convert(each) for each in value])
        is_plain = models and isinstance(value, Tensor) and not is_distributed(value)
        return (
            everywhere(value.clone() if value.requires_grad else value, models[0])
            if is_plain
            else value
        )

    return tuple([convert(each) for each in args]), {
        key: convert(each) for key, each in kwargs.items()
    }


def _aten_embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    padding = None if padding_idx < 0 else padding_idx
    return embedding(indices, weight, padding, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)


def _read(table: Tensor, key: Any) -> Any:
    only = key[0] if isinstance(key, tuple) and len(key) == 1 else key
    if (
        isinstance(only, Tensor)
        and only.ndim == 0
        and only.dtype not in (torch.bool, torch.uint8)
        and not torch.compiler.is_compiling()
    ):
        return (
            _views.read(table, only.clone())
            if is_distributed(only)
            else OwnRow.read(table, only.long())
        )
    if isinstance(only, PlannedIndex) or (
        isinstance(only, Tensor) and only.dtype in (torch.int32, torch.int64)
    ):
        return _lookups.getitem(table, only)
    if not _keys.is_view(key):
        return _keys.read(table, key)
    if not _keys.touches_a_cut(table, key):
        return NotImplemented
    return _views.read(table, key)


def _assign(table: Tensor, key: Any, value: Any) -> Any:
    if _keys.is_view(key) and not _keys.touches_a_cut(table, key):
        return NotImplemented
    _keys.write(table, key, value)
    return None


def _key_of(indices: Any) -> tuple[Any, ...]:
    return tuple([slice(None) if each is None else each for each in indices])


def _put(table: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    return _keys.write(table, _key_of(indices), values, accumulate, in_place=False)


def _put_in_place(table: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    return _keys.write(table, _key_of(indices), values, accumulate)


def _select(table: Tensor, dim: Any, index: int) -> Any:
    return (
        _read(table, (*[slice(None)] * (dim % table.ndim), index))
        if _is_cut(table, dim)
        else NotImplemented
    )


def _narrow(table: Tensor, dim: int, start: Any, length: int) -> Any:
    if not _is_cut(table, dim):
        return NotImplemented
    extent, first = table.shape[dim], int(start)
    if not -extent <= first <= extent or not 0 <= length <= extent - (first + extent * (first < 0)):
        raise IndexError(
            f"narrow asks for {length} positions from {first} on, but there are {extent}"
        )
    first += extent * (first < 0)
    return _read(table, (*[slice(None)] * (dim % table.ndim), slice(first, first + length)))


def _pieces(name: str, table: Tensor, *args: Any, **kwargs: Any) -> Any:
    dim = args[1] if len(args) > 1 else kwargs.pop("dim", 0)
    if not _is_cut(table, dim):
        return NotImplemented
    # PyTorch works out the bounds.
    pieces = getattr(torch.empty(table.shape[dim], device="meta"), name)(
        *args[:1], *kwargs.values()
    )
    found = [_narrow(table, dim, each.storage_offset(), len(each)) for each in pieces]
    return tuple([table if each is NotImplemented else each for each in found])


def _diagonal(table: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    if not _is_cut(table, dim1) and not _is_cut(table, dim2):
        return NotImplemented
    if table.ndim != 2:
        raise NotImplementedError("diagonal is served along a cut dimension only for a matrix")
    first, second = max(-offset, 0), max(offset, 0)
    count = max(min(table.shape[dim1] - first, table.shape[dim2] - second), 0)
    key = range(first, first + count), range(second, second + count)
    return _views.read(table, key[::-1] if dim1 % 2 else key)


def _select_scatter(table: Tensor, src: Tensor, dim: int, index: int | slice) -> Tensor:
    key = *[slice(None)] * dimension(dim, table.ndim, "the table"), index
    return _keys.write(table, key, src, in_place=False)


def _slice_scatter(
    table: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    return _select_scatter(table, src, dim, slice(start, end, step))


def _masked_select(table: Tensor, mask: Tensor) -> Tensor:
    shape = torch.broadcast_shapes(table.shape, mask.shape)
    return _keys.read(broadcast(table, shape), broadcast(mask, shape))


_BY_NAME: dict[str, Callable[..., Any]] = {
    "__getitem__": _read,
    "__setitem__": _assign,
    "index": lambda table, indices: _keys.read(table, _key_of(indices)),
    "index_put": _put,
    "index_put_": _put_in_place,
    "masked_select": _masked_select,
    "narrow": _narrow,
    "select": _select,
    "diagonal": _diagonal,
    **{
        name: partial(_pieces, name)
        for name in ("chunk", "split", "split_with_sizes", "tensor_split")
    },
    "select_scatter": _select_scatter,
    "slice_scatter": _slice_scatter,
}


def _join(tensors: Any, dim: int = 0, **rest: Any) -> Any:
    if rest or not all(
        isinstance(each, DTensor) and each.ndim == tensors[0].ndim for each in tensors
    ):
        return NotImplemented
    wanted = (
        [Shard(dim % tensors[0].ndim)] * tensors[0].device_mesh.ndim if tensors[0].ndim else None
    )
    if not any(list(each.placements) == wanted for each in tensors):
        return NotImplemented
    return joined(
        [finished(each) for each in tensors], dim % tensors[0].ndim, tensors[0].device_mesh
    )


def _filled(name: str, model: Any, *args: Any, **named: Any) -> Any:
    """A new tensor is cut as its model is, where DTensor would replicate one of another shape.

    That is how scatters make their tables.
    """
    if not isinstance(model, DTensor) or not args or set(named) - {"dtype", "fill_value"}:
        return NotImplemented
    shape = list(args[0] if isinstance(args[0], (list, tuple)) else args)
    mesh = model.device_mesh
    placements = [
        each
        if type(each) is Shard and each.dim < len(shape) and shape[each.dim] >= mesh.size()
        else Replicate()
        for each in model.placements
    ]
    if not any(each.is_shard() for each in placements):
        return NotImplemented
    local = [
        own_span(mesh, [each.is_shard(dim) for each in placements], extent)[1]
        for dim, extent in enumerate(shape)
    ]
    value = _FILLS[name] if name != "new_full" else named.get("fill_value", args[-1])
    block = torch.full(local, value, dtype=named.get("dtype") or model.dtype, device=model.device)  # type: ignore[arg-type]
    return from_block(block, mesh, placements, shape)
