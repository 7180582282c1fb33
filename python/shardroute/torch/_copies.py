"""What a `state_dict` holds of hashed tensors: copies with the rows in order.

A checkpoint may be loaded straight into those, as into any other entry. So the next use of the
originals takes over what has been written. After that a copy may be out of date, and a write into
it is an error.
"""

import weakref
from typing import Any

import torch
from torch import Tensor

from shardroute.torch import _internals
from shardroute.torch._call import local_of
from shardroute.torch._padding import numbers_of_all
from shardroute.torch._table import Table


class _OldCopy:
    """Counts the writes to a copy, without keeping its memory."""

    def __init__(self, copy: Tensor) -> None:
        self._memory = weakref.ref(local_of(copy).untyped_storage())
        self._aliases = copy.detach(), local_of(copy).detach()
        for alias in map(local_of, self._aliases):
            alias.data = alias.new_empty(0)
        self._writes = [*map(_internals.writes_to, self._aliases)]

    def can_be_written(self) -> bool:
        return self._memory() is not None

    def has_been_written(self) -> bool:
        return [*map(_internals.writes_to, self._aliases)] != self._writes


class Copies:
    """Every method is collective."""

    def __init__(self) -> None:
        self._given: list[tuple[Table, Tensor, Tensor, int]] = []
        self._old: list[_OldCopy] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> "Copies":
        self.take_over()
        return Copies()

    def give(self, table: Table, hashed: Tensor) -> Tensor:
        copy = table.in_order(hashed)
        self._given.append((table, hashed, copy, _writes_to(copy)))
        return copy

    def take_over(self) -> None:
        old, self._old = self._old, [each for each in self._old if each.can_be_written()]
        if any(each.has_been_written() for each in old):
            self._old.clear()
            raise RuntimeError(
                "the state_dict of a hashed table was written after the table's next use, but "
                "counts only until then; take a new one, or use load_state_dict"
            )
        given, self._given = self._given, []
        for table, hashed, copy, writes in given:
            (changes,) = numbers_of_all(table.grid, "a checkpoint", [_writes_to(copy) - writes])
            if any(changes):
                with torch.no_grad():
                    local_of(hashed).copy_(local_of(table.placed(copy)))
            self._old.append(_OldCopy(copy))

    def forget(self) -> None:
        self._given.clear()
        self._old.clear()


def _writes_to(copy: Tensor) -> int:
    return _internals.writes_to(copy) + _internals.writes_to(local_of(copy))
