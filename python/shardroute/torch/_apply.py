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
from shardroute.torch._call import Call
from shardroute.torch._meeting import refuse
from shardroute.torch._site import Site
from shardroute.torch._transport import name_of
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
        if isinstance(where, DeviceMesh):
            # A graph can hold no mesh, but for that of a DTensor.
            carrier = DTensor.from_local(tensors[0].new_empty(0), where)
            return _apply_traced(op, attributes, tensors, carrier, chosen, token)
        return _apply_traced(op, attributes, tensors, where, chosen, token)

    calls = current_job().calls
    try:
        modes = token is None, torch.is_grad_enabled()
        signature = (op, attributes, where, options, modes, *map(_signature_of, tensors))
        call = calls[signature]
    except (KeyError, AttributeError, TypeError):
        call = _describe(op, attributes, tensors, where, options, token)
        if len(calls) >= _MAX_SIGNATURES:
            del calls[next(iter(calls))]
        calls[signature] = call
    return run(call, tensors, token, is_traced=False)


def frozen(sizes: Sequence[int] | None) -> tuple[int, ...] | None:
    return None if sizes is None else tuple(sizes)


def _apply_traced(
    op: str,
    attributes: tuple[Any, ...],
    tensors: tuple[Tensor, ...],
    where: DTensor | str | None,
    options: list[Any] | None,
    token: Tensor | None,
) -> Sequence[Tensor]:
    chosen = None if options is None else Options(**dict(zip(_OPTIONS, options, strict=True)))
    site = _site_of(tensors, where.device_mesh if isinstance(where, DTensor) else where)
    call = Call(op, site, attributes, chosen, tensors, token is not None)
    return run(call, tensors, token, is_traced=True)


# Dynamo takes it whole, and the tracing that follows sees the custom ops in it.
torch.compiler.allow_in_graph(_apply_traced)


def _signature_of(tensor: Tensor) -> Hashable:
    if type(tensor) is DTensor:
        local = tensor._local_tensor
        return tensor._spec, local.shape, local.device, tensor.requires_grad
    return (
        type(tensor),
        tensor.shape,
        tensor.dtype,
        tensor.layout,
        tensor.device,
        tensor.requires_grad,
    )


def _site_of(tensors: Sequence[Tensor], where: DeviceMesh | str | None) -> Site:
    meshes = [tensor.device_mesh for tensor in tensors if isinstance(tensor, DTensor)]
    # While it is traced, a mesh may be a stand-in of another class.
    if where is not None and not isinstance(where, str):
        meshes.append(where)
    elif not meshes:
        return Site.of_group(where)
    elif where is not None:
        raise ValueError("a DTensor brings its own mesh, so group must be None, but got one")
    for mesh in meshes:
        if mesh != meshes[0]:
            raise ValueError(f"the tensors must lie on one mesh, but lie on {meshes[0]} and {mesh}")
    return Site.of_mesh(meshes[0])


def _describe(
    op: str,
    attributes: tuple[Any, ...],
    tensors: tuple[Tensor, ...],
    where: DeviceMesh | str | None,
    options: Options | None,
    token: Tensor | None,
) -> Call:
    """A rank whose arguments are wrong tells the peers that are waiting for it."""
    site = _site_of(tensors, where)
    try:
        hash(attributes)
        return Call(op, site, attributes, options, tensors, token is not None)
    except (TypeError, ValueError) as error:
        devices = [tensor.device for tensor in tensors if isinstance(tensor, Tensor)]
        if devices and devices[0].type == "cpu":
            runner = current_job().runner(site.address, devices[0])
            if runner.waits:
                refuse(runner.hosts, error)
        raise
