"""The hosts meet before an optimizer's step, so that all ranks take it alike, or none does."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from shardroute.torch._meeting import shared
from shardroute.torch._row_gradient import RowGradient, Rows
from shardroute.torch._table import MARK, Table
from shardroute.torch._transport import Address
from shardroute.torch._worlds import current_job

Mistake = ValueError | NotImplementedError
_MISTAKES = {each.__name__: each for each in (ValueError, NotImplementedError)}


def align_steps(
    parameters: Sequence[Tensor], optimizer: str, mistake_in: Callable[[Tensor], Mistake | None]
) -> None:
    """Collective, on the grids of the sparse tables among these.

    A rank's loss may use fewer lookups than another's. All must still make the same calls.
    """
    by_grid: dict[Address, list[Tensor]] = {}
    for weight in parameters:
        if (table := vars(weight).get(MARK)) and table.has_sparse_gradient:
            by_grid.setdefault(table.grid.address, []).append(weight)
    for address, weights in by_grid.items():
        mistake = next(filter(None, map(mistake_in, weights)), None)
        own = mistake and (type(mistake).__name__, str(mistake)), [*map(_form_of, weights)]
        news = current_job().meeting(address).announce(f"a step of {optimizer}", own)
        for rank, (found, _) in enumerate(news):
            if found:
                raise shared(_MISTAKES[found[0]](f"rank {rank}: " * (len(news) > 1) + found[1]))
        for weight, *forms in zip(weights, *[forms for _, forms in news], strict=True):
            if len(set(forms)) > 1:
                _list_gradient(vars(weight)[MARK], weight)


def _form_of(weight: Any) -> int:
    """Equal forms make the same calls."""
    if not isinstance(gradient := weight.grad, RowGradient):
        return 0
    forms = [
        each.is_coalesced
        if isinstance(each, Rows)
        else (each.bags.attributes({}), [t.shape for t in each.bags.tensors], each.ignore)
        for each in gradient.parts
    ]
    return 1 + zlib.crc32(repr(forms).encode())


def _list_gradient(table: Table, weight: Tensor) -> None:
    own = RowGradient(table, weight, getattr(weight.grad, "parts", []))
    weight.grad = RowGradient(table, weight, [own.listed()])
