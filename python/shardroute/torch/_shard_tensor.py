"""PhysicsNeMo's `ShardTensor`, which is like a DTensor whose blocks have any sizes.

Whoever has one has imported its package, so this module never does.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute.torch import _internals
from shardroute.torch._internals import DTensorSpec

_PACKAGE = "physicsnemo.domain_parallel"


def shard_tensor_class() -> Any:
    return getattr(sys.modules.get(f"{_PACKAGE}.shard_tensor"), "ShardTensor", None)


def is_shard_tensor(value: object) -> bool:
    kind = type(value)
    if kind is Tensor or kind is DTensor:
        return False
    base = shard_tensor_class()
    return base is not None and issubclass(kind, base)


def is_distributed(value: object) -> bool:
    """A DTensor, or a ShardTensor."""
    return isinstance(value, DTensor) or is_shard_tensor(value)


def block_sizes(tensor: Any, axis: int) -> list[int]:
    """Along an axis that cuts it. Collective, if the tensor has not found them yet."""
    dim = tensor.placements[axis].dim
    return [shape[dim] for shape in _internals.spec_of(tensor).sharding_shapes()[axis]]


def wrapper_for(
    spec: DTensorSpec, local: tuple[int, ...], shapes: dict[int, tuple[tuple[int, ...], ...]]
) -> Callable[[Tensor], Tensor]:
    """`shapes` has those of the blocks along each axis that cuts."""
    uneven = sys.modules[f"{_PACKAGE}._shard_tensor_spec"].ShardTensorSpec(
        mesh=spec.mesh,
        placements=spec.placements,
        tensor_meta=spec.tensor_meta,
        _local_shape=torch.Size(local),
        _sharding_shapes=shapes,
    )
    return lambda block: shard_tensor_class()(block, uneven, requires_grad=False)
