"""Lookups in sharded tables for PyTorch, with autograd, under `torchrun` and `torch.compile`.

Every function is collective, and takes DTensors, or each rank's local tensors with a process group.
"""

from shardroute.torch import _block_tools as _block_tools
from shardroute.torch import nn, optim
from shardroute.torch._bags import embedding_bag
from shardroute.torch._convolution import causal_conv1d
from shardroute.torch._distribute import distribute
from shardroute.torch._embedding import embedding
from shardroute.torch._intercept import intercept
from shardroute.torch._jagged import jagged_all_to_all
from shardroute.torch._lines import argsort, cumsum, cumsum_, sort, topk
from shardroute.torch._locality import locality_order
from shardroute.torch._lookups import gather, getitem, index_select, take, take_along_dim
from shardroute.torch._planned import PlannedIndex, plan
from shardroute.torch._worlds import check, configure, traffic, world
from shardroute.torch._writes import (
    index_add,
    index_add_,
    index_copy,
    index_copy_,
    index_fill,
    index_fill_,
    index_put,
    index_put_,
    index_reduce,
    index_reduce_,
    scatter,
    scatter_,
    scatter_add,
    scatter_add_,
    scatter_reduce,
    scatter_reduce_,
)

__all__ = [
    "PlannedIndex",
    "argsort",
    "causal_conv1d",
    "check",
    "configure",
    "cumsum",
    "cumsum_",
    "distribute",
    "embedding",
    "embedding_bag",
    "gather",
    "getitem",
    "index_add",
    "index_add_",
    "index_copy",
    "index_copy_",
    "index_fill",
    "index_fill_",
    "index_put",
    "index_put_",
    "index_reduce",
    "index_reduce_",
    "index_select",
    "intercept",
    "jagged_all_to_all",
    "locality_order",
    "nn",
    "optim",
    "plan",
    "scatter",
    "scatter_",
    "scatter_add",
    "scatter_add_",
    "scatter_reduce",
    "scatter_reduce_",
    "sort",
    "take",
    "take_along_dim",
    "topk",
    "traffic",
    "world",
]

# A checkpoint with a planned index names this function's module, so that must be the public one.
plan.__module__ = __name__
