"""For each op: what it says about a call, given a grid, its attributes and its tensors.

Each function refuses those that do not fit. None runs anything.
"""

from collections.abc import Callable
from functools import partial

from shardroute.torch._describe import along, bags, convolution, distribute, jagged, lines, lookups
from shardroute.torch._programs import Description

OPS: dict[str, Callable[..., Description]] = {
    "along": along.along,
    "argsort": partial(lines.same_shape, "argsort"),
    "causal_conv1d": convolution.causal_conv1d,
    "cumsum": partial(lines.same_shape, "cumsum"),
    "distribute": distribute.distribute,
    "embedding": partial(lookups.gather, "embedding"),
    "embedding_bag": partial(bags.embedding_bag, False),
    "embedding_bag_add": partial(bags.embedding_bag, True),
    "getitem": partial(lookups.gather, "getitem"),
    "index_select": partial(lookups.gather, "index_select"),
    "jagged_all_to_all": jagged.jagged_all_to_all,
    "recut": lines.recut,
    "slots_in_bags": bags.slots_in_bags,
    "top_k": lines.top_k,
    "write": lookups.write,
}
"""By name, since a graph can hold no function."""
