"""What a `state_dict` holds of hashed tensors: copies with the rows in order.

A checkpoint may be loaded straight into those, as into any other entry. So the next use of the
originals takes over what has been written.
"""

from typing import Any

import torch
from torch import Tensor

from shardroute.torch import _internals
from shardroute.torch._call import local_of
from shardroute.torch._padding import numbers_of_all
from shardroute.torch._table import Table


class Copies:
    """Every method is collective."""

    def __init__(self) -> None:
        self._given: list[tuple[Table, Tensor, Tensor, int]] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> "Copies":
        self.take_over()
        return Copies()

    def give(self, table: Table, hashed: Tensor) -> Tensor:
        copy = table.in_order(hashed)
        self._given.append((table, hashed, copy, _writes_to(copy)))
        return copy

    def take_over(self) -> None:
        """Afterwards, the copies stand for nothing."""
        given, self._given = self._given, []
        for table, hashed, copy, writes in given:
            (changes,) = numbers_of_all(table.grid, "a checkpoint", [_writes_to(copy) - writes])
            if any(changes):
                with torch.no_grad():
                    local_of(hashed).copy_(local_of(table.placed(copy)))

    def forget(self) -> None:
        self._given.clear()


def _writes_to(copy: Tensor) -> int:
    return _internals.writes_to(copy) + _internals.writes_to(local_of(copy))
