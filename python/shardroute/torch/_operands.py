"""Small steps on tensors that may be distributed."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate

from shardroute.torch._shard_tensor import is_distributed


def cut_dims(tensor: Any) -> set[int]:
    return {
        each.dim % tensor.ndim
        for each in tensor.placements
        if not (each.is_replicate() or each.is_partial())
    }


def from_block(
    block: Tensor, mesh: DeviceMesh, placements: Sequence[Placement], shape: Sequence[int]
) -> Tensor:
    strides: list[Any] = [1] * len(shape)
    for dim in reversed(range(len(shape) - 1)):
        strides[dim] = strides[dim + 1] * torch.sym_max(shape[dim + 1], 1)
    return DTensor.from_local(
        block, mesh, placements, shape=torch.Size(shape), stride=tuple(strides)
    )


def everywhere(tensor: Tensor, model: Any) -> Tensor:
    """A tensor that all ranks have alike, on the mesh and the device of the model."""
    mesh = model.device_mesh
    return DTensor.from_local(tensor.to(model.device), mesh, [Replicate()] * mesh.ndim)


def finished(tensor: Any) -> Any:
    """With no reduction pending."""
    if not is_distributed(tensor) or not any(each.is_partial() for each in tensor.placements):
        return tensor
    return tensor.redistribute(
        placements=[Replicate() if each.is_partial() else each for each in tensor.placements]
    )


def broadcast(tensor: Any, shape: Sequence[int]) -> Tensor:
    """`expand`, which DTensor cannot do along a cut dimension."""
    front = len(shape) - tensor.ndim
    if is_distributed(tensor) and front >= 0:
        stretched = {dim for dim in cut_dims(tensor) if tensor.shape[dim] != shape[front + dim]}
        kept = [
            Replicate() if getattr(p, "dim", None) in stretched else p for p in tensor.placements
        ]
        tensor = tensor.redistribute(placements=kept) if stretched else tensor
    return tensor.expand(shape)  # type: ignore[no-any-return]


def on_blocks(function: Callable[[Tensor], Tensor], tensor: Any) -> Tensor:
    """For an elementwise function that DTensor may not know, and which needs no gradient."""
    if not is_distributed(tensor):
        return function(tensor)
    tensor = finished(tensor)
    if isinstance(tensor, DTensor):
        return from_block(
            function(tensor.to_local()), tensor.device_mesh, tensor.placements, tensor.shape
        )
    return type(tensor).from_local(  # type: ignore[no-any-return]
        function(tensor.to_local()), tensor.device_mesh, tensor.placements
    )


def beside(index: Any, value: Any, model: Tensor) -> Tensor:
    """A number or a tensor as one of the index's kind. A number gets the model's type."""
    if not isinstance(value, Tensor):
        value = torch.tensor(value, dtype=model.dtype, device=model.device)
        return everywhere(value, index) if is_distributed(index) else value
    if is_distributed(index) and not is_distributed(value) and value.ndim == 0:
        return everywhere(value, index)
    given: Any = value
    if is_distributed(given) and not is_distributed(index) and not cut_dims(given):
        # Each rank uses it for its own positions, so its gradient is their sum.
        return finished(given).to_local(grad_placements=[Partial()] * len(given.placements))  # type: ignore[no-any-return]
    return value


def into(out: Tensor | None, result: Tensor) -> Tensor:
    """As PyTorch's `out`."""
    if out is None or out is result:
        return result
    if out.shape != result.shape and not is_distributed(out):
        out.resize_(result.shape)
    return out.copy_(result)
