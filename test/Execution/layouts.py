"""What each rank holds, worked out with numpy and none of the product's code.

A mesh is a number of ranks, or a tuple with the size of each axis. A sharding is its placements,
with any order after them: "shard(0), zigzag(0), order = [1, 0]".
"""

import json
import math
import re

import numpy as np


class PerRank(list):
    """A local tensor for each rank, or None where `root` leaves the rank out."""


def axes_of(mesh):
    return mesh if isinstance(mesh, tuple) else (mesh,)


def ranks_of(mesh):
    return math.prod(axes_of(mesh))


def sharding(text):
    placements, keyword, order = text.partition(", order")
    return f"#shard.sharding<@m, [{placements}]{keyword}{order}>"


def sizes_of(placement, extent, ranks):
    if "sizes" in placement:
        return json.loads(placement[placement.index("[") : -1])
    block = -(-extent // ranks)
    return [max(0, min(block, extent - rank * block)) for rank in range(ranks)]


def _placements(text):
    """Each axis with its placement, outermost first."""
    placements, _, order = text.partition(", order = ")
    listed = list(enumerate(re.findall(r"\w+(?:\(.*?\))?", placements)))
    return [listed[axis] for axis in json.loads(order)] if order else listed


def _term(array, placement, count, number):
    """One of `count` arrays that reduce to `array`, exactly if it holds small integers."""
    places = np.arange(array.size).reshape(array.shape)
    if placement == "partial(sum)":
        change = (places + number) % count - (places + number + 1) % count
    else:
        change = (places + number) % count * (-1 if placement == "partial(max)" else 1)
    kept = array if placement != "partial(sum)" or number == 0 else 0
    return np.asarray(kept + change).astype(array.dtype)


def hashed_owner(position, extent, ranks):
    """As docs/placements.md defines it."""
    if position >= extent - extent % ranks:
        return position % ranks
    owner, step, mask = 0, 0, 2**64 - 1
    while ranks > 1:
        factor = max(f for f in range(2, ranks + 1) if ranks % f == 0 and _is_prime(f))
        rest, step = position // factor, step + 1
        x = (32 * rest + step) * 0x9E3779B97F4A7C15 & mask
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & mask
        x = (x ^ x >> 27) * 0x94D049BB133111EB & mask
        owner = owner * factor + (position + (x ^ x >> 31)) % factor
        position, ranks = rest, ranks // factor
    return owner


def _is_prime(number):
    return all(number % divisor for divisor in range(2, number))


def _part(array, text, axes, coordinates):
    for axis, placement in _placements(text):
        kind, size, here = placement.partition("(")[0], axes[axis], coordinates[axis]
        number = int(re.search(r"\d+|$", placement)[0] or 0)
        if kind == "root" and here != number:
            return None
        if kind == "hashed":
            extent = array.shape[number]
            kept = [hashed_owner(position, extent, size) == here for position in range(extent)]
            array = array.compress(kept, number)
        if kind in ("shard", "zigzag"):
            sizes = sizes_of(placement, array.shape[number], size * (2 if kind == "zigzag" else 1))
            blocks = np.split(array, np.cumsum(sizes)[:-1], number)
            kept = [blocks[here], blocks[-1 - here]] if kind == "zigzag" else [blocks[here]]
            array = np.concatenate(kept, number)
    return array


def split(array, text, mesh):
    """The local tensors. Under `partial` they are terms that reduce to the array."""
    parts, axes = PerRank(), axes_of(mesh)
    for coordinates in np.ndindex(axes):
        term = array
        for axis, placement in _placements(text):
            if placement.startswith("partial"):
                term = _term(term, placement, axes[axis], coordinates[axis])
        parts.append(_part(term, text, axes, coordinates))
    return parts


def elements_lacked(shape, source, target, mesh):
    """The elements that ranks hold under `target` but not under `source`, over all ranks."""
    numbers = np.arange(math.prod(shape)).reshape(shape)
    pairs = zip(split(numbers, source, mesh), split(numbers, target, mesh), strict=True)
    return sum(
        np.setdiff1d(wanted, [] if held is None else held).size
        for held, wanted in pairs
        if wanted is not None
    )
