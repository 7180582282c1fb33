"""The hosts meet before an optimizer's step, so that all ranks take it alike, or none does."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from shardroute.torch._meeting import shared
from shardroute.torch._row_gradient import RowGradient, Rows
from shardroute.torch._table import MARK, Table
from shardroute.torch._transport import Address
from shardroute.torch._worlds import current_job

Group = dict[str, Any]
Mistake = ValueError | NotImplementedError
_MISTAKES = {each.__name__: each for each in (ValueError, NotImplementedError)}


def align_steps(
    groups: Mapping[Tensor, Group],
    optimizer: str,
    mistake_in: Callable[[Tensor, Group], Mistake | None],
) -> None:
    """Collective, on the grids of the sparse tables among these parameters.

    A rank's loss may use fewer lookups than another's. All must still make the same calls.
    """
    by_grid: dict[Address, list[Tensor]] = {}
    for weight in groups:
        if (table := vars(weight).get(MARK)) and table.has_sparse_gradient:
            by_grid.setdefault(table.grid.address, []).append(weight)
    for address, weights in by_grid.items():
        mistake = next(filter(None, (mistake_in(each, groups[each]) for each in weights)), None)
        own = mistake and (type(mistake).__name__, str(mistake))
        options = "; ".join(map(_options_of, {id(groups[w]): groups[w] for w in weights}.values()))
        meeting, own_forms = current_job().meeting(address), [*map(_form_of, weights)]
        news = meeting.announce(f"a step of {optimizer}", [own, options, own_forms])
        for rank, (found, theirs, _) in enumerate(news):
            if found:
                raise shared(_MISTAKES[found[0]](f"rank {rank}: " * (len(news) > 1) + found[1]))
            if theirs != news[0][1]:
                words = f"rank 0 steps with {news[0][1]}, but rank {rank} with {theirs}"
                raise shared(ValueError(words))
        for weight, *forms in zip(weights, *[forms for *_, forms in news], strict=True):
            if len(set(forms)) > 1:
                _list_gradient(vars(weight)[MARK], weight)


def _options_of(group: Group) -> str:
    """But for tensors, which may lie on a GPU."""
    names = ("lr", "lr_decay", "eps", "betas", "maximize")
    return ", ".join(
        f"{name}={group[name]}"
        for name in names
        if name in group and not isinstance(group[name], Tensor)
    )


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
