"""A rank whose call fails before it has met its peers tells them, since they are waiting for it."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from shardroute.torch import _internals
from shardroute.torch._block import Block
from shardroute.torch._grid import Grid
from shardroute.torch._meeting import is_shared, shared
from shardroute.torch._planned import unwrap
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._transport import name_of
from shardroute.torch._worlds import current_job

P = ParamSpec("P")
R = TypeVar("R")

_TABLES = {
    "getitem": "input",
    "index_select": "input",
    "embedding": "weight",
    "embedding_bag": "weight",
}
"""Of the ops that need no peer if that argument is replicated."""


def collective(op: Callable[P, R]) -> Callable[P, R]:
    @wraps(op)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        if torch.compiler.is_compiling():
            return op(*args, **kwargs)
        try:
            if Block not in map(type, args):
                return op(*args, **kwargs)
            # Each look at a block's shape would be a Python call.
            with _internals.without_subclass_hooks():
                return op(*args, **kwargs)
        except _internals.StopRecomputationError:
            # A checkpoint has all that it needs, and so have those of the peers.
            raise
        except Exception as error:
            if not is_shared(error):
                # The arguments may be too wrong to say who the peers are.
                with suppress(Exception):
                    given = dict(zip(signature(op).parameters, args, strict=False)) | kwargs
                    table = given.get(_TABLES.get(op.__name__, ""))
                    _tell_peers(error, [*args, *kwargs.values()], kwargs.get("group"), table)
                shared(error)
            raise

    return guarded


def _tell_peers(error: Exception, arguments: list[Any], group: Any, table: Any) -> None:
    lists = [each if isinstance(each, list | tuple) else [each] for each in arguments]
    arguments = [unwrap(each)[0] for several in lists for each in several]
    meshes = [each.device_mesh for each in arguments if is_distributed(each)]
    meshes += [each for each in arguments if isinstance(each, DeviceMesh)]
    tensors = [each for each in arguments if isinstance(each, Tensor)]
    if tensors and all(map(is_replicated, tensors)):
        return
    if meshes:
        grid = Grid.of_mesh(meshes[0])
    else:
        grid = Grid.of_group(None if group is None else name_of(group))
    if is_replicated(table) and not (table.requires_grad and torch.is_grad_enabled()):
        return current_job().skip(grid.address, table.device)
    devices = [each.device for each in tensors if each.is_cuda]
    current_job().tell_peers(grid.address, error, devices[0] if devices else None)


def is_replicated(tensor: Any) -> bool:
    return is_distributed(tensor) and all(each.is_replicate() for each in tensor.placements)
