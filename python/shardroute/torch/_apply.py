"""The way from an op's arguments to its results, in eager mode and under `torch.compile`."""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from shardroute._options import Options
from shardroute.torch import _internals
from shardroute.torch._autograd import run
from shardroute.torch._block import Block
from shardroute.torch._call import Call
from shardroute.torch._grid import Grid
from shardroute.torch._shard_tensor import is_distributed, is_shard_tensor
from shardroute.torch._task import Step
from shardroute.torch._transport import default_group, name_of
from shardroute.torch._values import settled
from shardroute.torch._worlds import current_job

_MAX_SIGNATURES = 1024
_OPTIONS = tuple(field.name for field in fields(Options))


def apply(
    op: str,
    attributes: tuple[Any, ...],
    tensors: tuple[Tensor, ...],
    ranks: dist.ProcessGroup | DeviceMesh | str | None,
    options: Options | None = None,
    token: Tensor | None = None,
) -> Sequence[Tensor]:
    """`attributes` are constants, and `token` is that of a planned index."""
    where = ranks if ranks is None or isinstance(ranks, (str, DeviceMesh)) else name_of(ranks)
    if torch.compiler.is_compiling():
        tensors = tuple([settled(each) for each in tensors])
        chosen = None if options is None else [getattr(options, name) for name in _OPTIONS]
        cut = getattr(tensors[0], "_cut", None)
        if isinstance(where, DeviceMesh):
            # A graph can hold no mesh, but for that of a DTensor.
            carrier = DTensor.from_local(tensors[0].new_empty(0), where)
            return _apply_traced(op, attributes, tensors, carrier, chosen, token, cut)
        if where is None and not any(isinstance(each, DTensor) for each in tensors):
            # Dynamo then guards on the group, and traces again after `init_process_group`.
            where = name_of(default_group())
        return _apply_traced(op, attributes, tensors, where, chosen, token, cut)

    call, tensors = _described(op, attributes, tensors, where, options, token is not None)
    return run(call, tensors, token, is_traced=False)


def take_step(
    op: str, attributes: tuple[Any, ...], tensors: tuple[Tensor, ...], mesh: DeviceMesh, step: Step
) -> None:
    """The op sums in place into its first tensor, a rank's block. No tracer or mode sees it."""
    call, tensors = _described(op, attributes, tensors, mesh, None, False)
    call.step(tensors, step)
    torch.autograd.graph.increment_version([tensors[0], *step.state])


def _described(
    op: str,
    attributes: tuple[Any, ...],
    tensors: tuple[Tensor, ...],
    where: DeviceMesh | str | None,
    options: Options | None,
    is_planned: bool,
) -> tuple[Call, tuple[Tensor, ...]]:
    """With the tensors as it takes them."""
    calls = current_job().calls
    try:
        modes = is_planned, torch.is_grad_enabled()
        signature = (
            op,
            attributes,
            _identity_of(where),
            options,
            modes,
            *map(_signature_of, tensors),
        )
        call = calls.get(signature)
    except (AttributeError, TypeError):
        # Describing the call will say what is wrong with it.
        call = None
    if call is None:
        _require_constants(attributes)
        given, tensors = tensors, tuple(map(settled, tensors))
        if any(map(operator.is_not, given, tensors)):
            return _described(op, attributes, tensors, where, options, is_planned)
        call = Call(op, grid_of(tensors, where), attributes, options, tensors, is_planned)
        if len(calls) >= _MAX_SIGNATURES:
            calls.pop(next(iter(calls)), None)
        calls[signature] = call
    return call, tensors


def frozen(sizes: Sequence[int] | None) -> tuple[int, ...] | None:
    if sizes is None:
        return None
    return tuple(sizes.tolist() if isinstance(sizes, Tensor) else sizes)


def _require_constants(attributes: tuple[Any, ...]) -> None:
    """They are the key of a cache, so none may change."""
    for each in attributes:
        if isinstance(each, tuple):
            _require_constants(each)
        elif isinstance(each, Tensor) or not isinstance(each, Hashable):
            raise TypeError(f"an argument is {each!r}, but must be a Python number or string")


def _apply_traced(
    op: str,
    attributes: tuple[Any, ...],
    tensors: tuple[Tensor, ...],
    where: DTensor | str | None,
    options: list[Any] | None,
    token: Tensor | None,
    cut: tuple[int, str] | None,
) -> Sequence[Tensor]:
    if cut is not None:
        # The tracer's stand-in for a block has lost its mark.
        vars(tensors[0])["_cut"] = tuple(cut)
    chosen = None if options is None else Options(**dict(zip(_OPTIONS, options, strict=True)))
    grid = grid_of(tensors, where.device_mesh if isinstance(where, DTensor) else where)
    try:
        call = Call(op, grid, attributes, chosen, tensors, token is not None)
    except (TypeError, ValueError) as error:
        if not any(each.is_cuda for each in tensors):
            current_job().tell_later(grid.address, error)
        raise
    return run(call, tensors, token, is_traced=True)


# Dynamo takes it whole, and the tracing that follows sees the custom ops in it.
torch.compiler.allow_in_graph(_apply_traced)


def _identity_of(where: DeviceMesh | str | None) -> Hashable:
    """Meshes of the same ranks are equal, even if each has groups of its own."""
    return where if where is None or isinstance(where, str) else (where, id(where))


def _signature_of(tensor: Any) -> tuple[object, ...]:
    if type(tensor) is not Tensor and is_distributed(tensor):
        local = _internals.stored_part(tensor)
        sizes = is_shard_tensor(tensor) and repr(_internals.spec_of(tensor).sharding_shapes())
        return (
            _internals.spec_of(tensor),
            id(_internals.spec_of(tensor).mesh),
            local.shape,
            local.device,
            tensor.requires_grad,
            sizes,
        )
    return (
        type(tensor),
        tensor.shape,
        tensor.dtype,
        tensor.layout,
        tensor.device,
        tensor.requires_grad,
        type(tensor) is Block and tensor._cut,
    )


def grid_of(tensors: Sequence[Any], where: dist.ProcessGroup | DeviceMesh | str | None) -> Grid:
    if isinstance(where, dist.ProcessGroup):
        where = name_of(where)
    meshes = [tensor.device_mesh for tensor in tensors if is_distributed(tensor)]
    # While it is traced, a mesh may be a stand-in of another class.
    if where is not None and not isinstance(where, str):
        meshes.append(where)
    elif not meshes:
        return Grid.of_group(where)
    elif where is not None:
        raise ValueError("a DTensor brings its own mesh, so group must be None, but got one")
    for mesh in meshes:
        if mesh != meshes[0]:
            raise ValueError(f"the tensors must lie on one mesh, but lie on {meshes[0]} and {mesh}")
    return Grid.of_mesh(meshes[0])
