"""`table[key]` and `table[key] = value` on a distributed table, for any key that PyTorch takes.

Each dimension of a result has a label: its own number in the table, or `_ENTRY` plus its number
among the dimensions that the key's tensors broadcast to.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shardroute.torch._access import Access
from shardroute.torch._collective import collective
from shardroute.torch._combine import combine
from shardroute.torch._describe.lookups import broadcast_shape
from shardroute.torch._operands import beside, broadcast, cut_dims, everywhere
from shardroute.torch._ranges import counted, part_of, position, where_true
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._writes import spread

_ENTRY = 1000
_NEW = -1
_ALL = slice(None)


def _items_of(key: Any) -> list[Any]:
    return list(key) if isinstance(key, tuple) else [key]


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype in (torch.bool, torch.uint8)


def _dims_named_by(item: Any) -> int:
    return (
        0
        if item is None or item is Ellipsis or isinstance(item, bool)
        else item.ndim
        if _is_mask(item)
        else 1
    )


def _without_ellipsis(table: Tensor, items: list[Any]) -> list[Any]:
    rest = table.ndim - sum([_dims_named_by(each) for each in items])
    if rest < 0:
        raise IndexError(
            f"the key names {table.ndim - rest} dimensions, but the table has {table.ndim}"
        )
    places = [place for place, each in enumerate(items) if each is Ellipsis]
    if len(places) > 1:
        raise IndexError(f"the key has {len(places)} ellipses, but may have one")
    place = places[0] if places else len(items)
    return [*items[:place], *[_ALL] * rest, *items[place + 1 :]]


def is_view(key: Any) -> bool:
    return all(
        not isinstance(each, (Tensor, list, tuple, range, np.ndarray)) for each in _items_of(key)
    )


def touches_a_cut(table: Tensor, key: Any) -> bool:
    """For a key that gives a view."""
    parts = [each for each in _without_ellipsis(table, _items_of(key)) if _dims_named_by(each)]
    return any(
        not isinstance(parts[dim], slice)
        or parts[dim].indices(table.shape[dim]) != (0, table.shape[dim], 1)
        for dim in cut_dims(table)
    )


class Key:
    def __init__(self, table: Any, key: Any) -> None:
        items = _items_of(key)
        self.is_local = any(isinstance(each, Tensor) and not is_distributed(each) for each in items)
        """Whether it holds this rank's own positions. What Python gives then does too."""
        self.parts: list[Any] = []
        """For each dimension of the table: a number, a slice or a tensor of integers."""
        self._table = table
        labels: list[int] = []
        for item in _without_ellipsis(table, [self._as_tensor(each) for each in items]):
            for part in self._parts_of(item):
                is_kept = isinstance(part, slice) or (isinstance(part, Tensor) and part.ndim > 0)
                labels += [_NEW] if part is None else [len(self.parts)] * is_kept
                self.parts += [] if part is None else [part]
        self.indexed = [dim for dim, part in enumerate(self.parts) if isinstance(part, Tensor)]
        self.entries = broadcast_shape([self.parts[dim].shape for dim in self.indexed])
        self.entry_labels = [_ENTRY + each for each in range(len(self.entries))]
        # The entries take the place of their tensors, or come first if anything parts those.
        places = [place for place, label in enumerate(labels) if label in self.indexed]
        place = places[0] if places and places[-1] - places[0] == len(places) - 1 else 0
        others = [label for label in labels if label not in self.indexed]
        self.labels = [*others[:place], *self.entry_labels, *others[place:]]

    def _as_tensor(self, item: Any) -> Any:
        if isinstance(item, bool) or (_is_mask(item) and item.ndim == 0):
            raise NotImplementedError("a key with True or False in it is not served on a cut table")
        if not isinstance(item, (list, tuple, range, np.ndarray)):
            return item
        tensor = torch.as_tensor(item, device=self._table.device)
        return self.of_this_kind(tensor if _is_mask(tensor) or tensor.numel() else tensor.long())

    def of_this_kind(self, tensor: Tensor) -> Tensor:
        return tensor if self.is_local else everywhere(tensor, self._table)

    def _parts_of(self, item: Any) -> Sequence[Any]:
        if not _is_mask(item):
            return [
                item if item is None or isinstance(item, (slice, Tensor)) else operator.index(item)
            ]
        wanted = self._table.shape[len(self.parts) : len(self.parts) + item.ndim]
        if item.shape != wanted:
            raise IndexError(
                f"a mask has the shape {list(item.shape)}, but must have {list(wanted)}"
            )
        return where_true(item)


def _in_order(tensor: Tensor, labels: list[int], wanted: list[int]) -> Tensor:
    return tensor if labels == wanted else tensor.permute([labels.index(each) for each in wanted])


@collective
def read(table: Tensor, given: Any) -> Tensor:
    key, labels, result = Key(table, given), list(range(table.ndim)), table
    if key.indexed:
        first = key.indexed[0]
        before, after = labels[:first], [each for each in labels[first:] if each not in key.indexed]
        result = _in_order(table, labels, [*before, *key.indexed, *after])
        indices = tuple([key.parts[dim] for dim in key.indexed])
        result = Access("getitem", first, indices, wraps=True).read(result)
        labels = [*before, *key.entry_labels, *after]
    for dim, part in enumerate(key.parts):
        if dim not in key.indexed:
            result = part_of(result, labels.index(dim), part)
            labels = [each for each in labels if each != dim or isinstance(part, slice)]
    result = _in_order(result, labels, [each for each in key.labels if each != _NEW])
    for place, label in enumerate(key.labels):
        result = result.unsqueeze(place) if label == _NEW else result
    return result


@collective
def write(
    table: Tensor, given: Any, value: Any, accumulate: bool = False, in_place: bool = True
) -> Tensor:
    """Every dimension from the first that the key narrows to the last gets an index."""
    items = _items_of(given)
    mask = items[0] if len(items) == 1 and _is_mask(items[0]) and is_distributed(items[0]) else None
    is_fill = in_place and not accumulate and not isinstance(value, Tensor)
    if is_fill and mask is not None and mask.shape == table.shape[: mask.ndim]:
        return table.masked_fill_(mask[(..., *[None] * (table.ndim - mask.ndim))], value)
    key = Key(table, given)
    named = [
        dim for dim, part in enumerate(key.parts) if not isinstance(part, slice) or part != _ALL
    ] or [0]
    span = range(named[0], named[-1] + 1)
    sliced = [dim for dim in span if isinstance(key.parts[dim], slice)]
    entries = [*key.entry_labels, *sliced]
    indices = []
    for dim in span:
        index = _index_for(key, table, dim)
        behind = len(entries) - 1 - entries.index(dim) if dim in sliced else len(sliced)
        for _ in range(behind if index.ndim else 0):
            index = index.unsqueeze(-1)
        indices.append(index)
    access = Access("index_put", span.start, tuple(indices), wraps=True)
    labels = [*range(span.start), *entries, *range(span.stop, table.ndim)]
    if isinstance(value, Tensor) and value.ndim:
        is_from_python = not any(isinstance(each, Tensor) for each in items)
        value = everywhere(value, table) if is_from_python and not is_distributed(value) else value
        value = _as_rows(
            beside(indices[0], value, table), key.labels, labels, access.shape_of_rows(table)
        )
        value = value.to(table.dtype) if is_view(given) else value
    else:
        value = spread(value, access, table)
    return combine(
        access, table, "sum" if accumulate else "set", value, table if in_place else None
    )


def _index_for(key: Key, table: Tensor, dim: int) -> Tensor:
    part = key.parts[dim]
    if isinstance(part, Tensor):
        return part
    if not key.is_local:
        return counted(table, dim, part) if isinstance(part, slice) else position(table, dim, part)
    if isinstance(part, slice):
        return torch.arange(table.shape[dim], device=table.device)[part]
    return torch.full((), part, dtype=torch.int64, device=table.device)


def _as_rows(value: Tensor, of_key: list[int], of_rows: list[int], shape: Sequence[int]) -> Tensor:
    """A value that broadcasts to what the key reads, with the dimensions that the write takes."""
    wanted = [1 if label == _NEW else shape[of_rows.index(label)] for label in of_key]
    while value.ndim > len(wanted) and value.shape[0] == 1:
        value = part_of(value, 0, 0)
    if value.ndim > len(wanted) or any(
        own not in (1, full) for own, full in zip(value.shape[::-1], wanted[::-1], strict=False)
    ):
        raise ValueError(
            f"the value has the shape {list(value.shape)}, but must broadcast to {wanted}"
        )
    value = value if list(value.shape) == wanted else broadcast(value, wanted)
    for place in reversed(range(len(of_key))):
        value = part_of(value, place, 0) if of_key[place] == _NEW else value
    return _in_order(value, [each for each in of_key if each != _NEW], of_rows)
