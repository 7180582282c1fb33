"""Indices that never change."""

import itertools
import weakref
from collections.abc import Callable

import torch
from torch import Tensor

from shardroute.torch._runner import PlansByRunner
from shardroute.torch._values import of_index

_numbers = itertools.count()
_caches: weakref.WeakValueDictionary[int, PlansByRunner] = weakref.WeakValueDictionary()


class PlannedIndex:
    """A private copy of an index, with the routes that calls have found for it. See `plan`."""

    def __init__(self, index: Tensor) -> None:
        of_index(index, "the index")
        number = next(_numbers)
        self._index = index.clone(memory_format=torch.contiguous_format)
        self._plans = _caches[number] = PlansByRunner()
        # A tensor, so that one compiled graph serves all planned indices.
        self._token = torch.tensor([number], device="cpu")

    @property
    def shape(self) -> torch.Size:
        return self._index.shape

    def __reduce__(self) -> tuple[Callable[[Tensor], "PlannedIndex"], tuple[Tensor]]:
        return plan, (self._index,)


def plan(index: Tensor) -> PlannedIndex:
    """Stands for `index`, as it is now, in any op. All ranks must plan theirs.

    The first call with each layout of the table checks all positions and routes them. Later calls
    are one exchange of exactly the rows that are needed.
    """
    return PlannedIndex(index)


def unwrap(index: Tensor | PlannedIndex) -> tuple[Tensor, Tensor | None]:
    """The positions, and the token if they are planned."""
    if isinstance(index, PlannedIndex):
        return index._index, index._token
    return index, None


def plans_of(token: Tensor | None) -> PlansByRunner | None:
    if token is None:
        return None
    plans = _caches.get(int(token))
    if plans is None:
        raise RuntimeError("this graph was traced with a planned index that no longer exists")
    return plans
