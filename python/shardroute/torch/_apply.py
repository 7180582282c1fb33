"""The way from an op's arguments to its results, in eager mode and under `torch.compile`."""

from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from shardroute._options import Options
from shardroute.torch._autograd import run
from shardroute.torch._block import Block
from shardroute.torch._call import Call
from shardroute.torch._grid import Grid
from shardroute.torch._transport import default_group, name_of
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

    calls = current_job().calls
    try:
        modes = token is None, torch.is_grad_enabled()
        signature = (
            op,
            attributes,
            _identity_of(where),
            options,
            modes,
            *map(_signature_of, tensors),
        )
        call = calls[signature]
    except (KeyError, AttributeError, TypeError):
        _require_constants(attributes)
        call = Call(op, _grid_of(tensors, where), attributes, options, tensors, token is not None)
        if len(calls) >= _MAX_SIGNATURES:
            calls.pop(next(iter(calls)), None)
        calls[signature] = call
    return run(call, tensors, token, is_traced=False)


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
    grid = _grid_of(tensors, where.device_mesh if isinstance(where, DTensor) else where)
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


def _signature_of(tensor: Tensor) -> Hashable:
    if type(tensor) is DTensor:
        local = tensor._local_tensor
        return tensor._spec, id(tensor._spec.mesh), local.shape, local.device, tensor.requires_grad
    return (
        type(tensor),
        tensor.shape,
        tensor.dtype,
        tensor.layout,
        tensor.device,
        tensor.requires_grad,
        type(tensor) is Block and tensor._cut,
    )


def _grid_of(tensors: Sequence[Tensor], where: DeviceMesh | str | None) -> Grid:
    meshes = [tensor.device_mesh for tensor in tensors if isinstance(tensor, DTensor)]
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
