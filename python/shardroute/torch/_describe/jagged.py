"""The program of the jagged exchange."""

import operator
from dataclasses import replace

import torch
from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._builder import Builder, Ref
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import Shape, Value


def jagged_all_to_all(
    grid: Grid,
    features: Shape,
    capacity: int | None,
    rows: Shape | None,
    *tensors: Tensor,
) -> Description:
    lengths, ids = _values.of_index(tensors[0], "lengths"), _values.of_index(tensors[1], "values")
    weights = [_values.of_tensor(each, "weights") for each in tensors[2:]]
    if any(value.is_dtensor for value in (lengths, ids, *weights)):
        raise TypeError("jagged_all_to_all takes each rank's local tensors, but got a DTensor")
    if (lengths.ndim, ids.ndim) != (2, 1):
        raise ValueError(
            f"lengths and values have {lengths.ndim} and {ids.ndim} dimensions, "
            "but must have 2 and 1"
        )
    for each in weights:
        _values.require_like(each, "weights", replace(ids, dtype=each.dtype))
    owned = _values.checked_sizes(features, grid, "the features")

    words, room = f"features = {owned}", ids.local[0]
    if capacity is not None:
        if operator.index(capacity) < 0:
            raise ValueError(f"the capacity is {capacity}, but must not be negative")
        words += f" capacity = {operator.index(capacity)}"
        room = torch.sym_min(room, operator.index(capacity))  # type: ignore[assignment]
    if rows is not None:
        words += f" rows = {list(map(operator.index, rows))}"

    offsets = Value(lengths.dtype, (owned[grid.rank] * grid.size * lengths.local[1] + 1,), None, ())
    results = [offsets, *(replace(each, local=(grid.size * room,)) for each in (ids, *weights))]
    # All ranks bring the same shapes, so they need not ask each other.
    arguments = [replace(each, whole=each.local) for each in (lengths, ids, *weights)]
    build = Builder(arguments)
    counts, values, *factors = build.arguments
    operands: list[str | Ref] = [counts, ",", values]
    if factors:
        operands += ["weights", factors[0]]
    gives = list(map(_builder.like, results))
    body = build.finish(
        *build.op("shard.jagged_all_to_all", *operands, "on @m[axis0]", words, gives=gives)
    )
    return Description(arguments, results, body, words)
