"""For each op: what it says about a call, given a grid, its attributes and its tensors.

Each function refuses those that do not fit. None runs anything.
"""

from collections.abc import Callable
from functools import partial

from shardroute.torch._describe import bags, convolution, distribute, jagged, lookups
from shardroute.torch._programs import Description

OPS: dict[str, Callable[..., Description]] = {
    "causal_conv1d": convolution.causal_conv1d,
    "distribute": distribute.distribute,
    "embedding_bag": bags.embedding_bag,
    "getitem": partial(lookups.gather, "getitem"),
    "index_add": lookups.index_add,
    "index_select": partial(lookups.gather, "index_select"),
    "jagged_all_to_all": jagged.jagged_all_to_all,
    "slots_in_bags": bags.slots_in_bags,
}
"""By name, since a graph can hold no function."""
