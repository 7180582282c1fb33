"""The dense gradient of a module's table, which may stand among plain gradients under DDP."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute.torch import _internals
from shardroute.torch._block_tools import caller_in
from shardroute.torch._call import local_of
from shardroute.torch._table import MARK, Table


class _TableGradient(DTensor):
    """Clipping and `GradScaler` list all gradients, but DTensor allows no plain one beside it."""

    __slots__ = ()

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "_amp_foreach_non_finite_check_and_unscale_":
            return _unscale(function, *args)
        if any(kind is not Tensor and not issubclass(kind, DTensor) for kind in types):
            return NotImplemented
        if name == "linalg_vector_norm" and caller_in("torch.nn.utils.clip_grad"):
            return _norm(*args, **kwargs)
        with _internals.without_subclass_hooks():
            return function(*args, **kwargs)


def _norm(gradient: Tensor, order: float = 2, dtype: torch.dtype | None = None) -> Any:
    table: Table = vars(gradient)[MARK]
    block = local_of(gradient)
    own = torch.linalg.vector_norm(
        block if block.numel() else block.new_zeros(1), order, dtype=dtype
    )
    return torch.linalg.vector_norm(table.from_all_ranks(own), order)


def _unscale(
    function: Callable[..., Any], gradients: list[Tensor], found: Tensor, factor: Tensor
) -> None:
    if others := [each for each in gradients if type(each) is not _TableGradient]:
        function(others, found, factor)
    for each in gradients:
        if type(each) is _TableGradient:
            function([local_of(each)], found, factor)
            found.copy_(vars(each)[MARK].from_all_ranks(found).amax(0))


def mark_gradient(weight: Tensor) -> None:
    """For `register_post_accumulate_grad_hook`."""
    if type(gradient := weight.grad) is DTensor:
        gradient.__class__ = _TableGradient
        vars(gradient)[MARK] = vars(weight)[MARK]
