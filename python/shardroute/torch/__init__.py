"""Lookups in sharded tables for PyTorch, with autograd, under `torchrun` and `torch.compile`.

Every function is collective, and takes DTensors, or each rank's local tensors with a process group.
"""

from shardroute.torch import _block_tools as _block_tools
from shardroute.torch._bags import embedding_bag
from shardroute.torch._convolution import causal_conv1d
from shardroute.torch._distribute import distribute
from shardroute.torch._intercept import intercept
from shardroute.torch._jagged import jagged_all_to_all
from shardroute.torch._lookups import getitem, index_add, index_select
from shardroute.torch._planned import PlannedIndex, plan
from shardroute.torch._worlds import check, configure, world

__all__ = [
    "PlannedIndex",
    "causal_conv1d",
    "check",
    "configure",
    "distribute",
    "embedding_bag",
    "getitem",
    "index_add",
    "index_select",
    "intercept",
    "jagged_all_to_all",
    "plan",
    "world",
]

# A checkpoint with a planned index names this function's module, so that must be the public one.
plan.__module__ = __name__
