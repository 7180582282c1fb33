"""Sorts, top-k, cumulative reductions, and the gradient of a pool."""

import itertools

import numpy as np
from jaxlib.mlir.dialects import stablehlo

from shardroute.jax._ir import (
    Op,
    Value,
    body_of,
    create,
    elements_of,
    integer,
    is_float,
    is_used,
    maker_of,
    number_of,
    numbers_of,
    ops_of,
    refusal,
    shape_of,
    tensor_type,
)
from shardroute.jax._scalars import direction_of
from shardroute.jax._tensors import (
    bitcast,
    broadcast,
    combiner_of,
    compare,
    converted,
    full,
    full_like,
    in_signed_order,
    is_zero,
    narrowed,
    on_tensors,
    sliced,
)

_MOST_STEPS_OF_WINDOW = 256


def _take(tensor: Value, positions: Value, dim: int) -> Value:
    counter = maker_of(tensor, "stablehlo.iota")
    if counter and number_of(counter, "iota_dimension") == dim:
        return converted(positions, elements_of(tensor))
    taken = tensor_type(shape_of(positions), elements_of(tensor))
    return create("shard.take_along", [taken], tensor, positions, dim=dim)[0]


def _as_key(tensor: Value) -> Value:
    element = elements_of(tensor)
    if is_float(element) and element.width == 8:
        return converted(tensor, tensor.type.parse("f32"))
    return converted(tensor, integer(8)) if element == integer(1) else in_signed_order(tensor)


def convert_sort(op: Op) -> list[Value | None]:
    """JAX's comparator is ascending, takes -0.0 for 0.0 and puts NaN last, as `argsort` does."""
    body, dim = body_of(op), number_of(op, "dimension")
    comparisons = [each for each in ops_of(body) if each.name == "stablehlo.compare"]
    if {*map(direction_of, comparisons)} - {"LT", "EQ", "NE"}:
        raise refusal(op, "its comparator is not that of lax.sort")
    keys = [each for n, each in enumerate(op.operands) if is_used(body.arguments[2 * n])]
    order = None
    for key in reversed(keys):
        key = _as_key(key if order is None else _take(key, order, dim))
        (within,) = create("shard.argsort", [tensor_type(shape_of(key), integer(64))], key, dim=dim)
        order = within if order is None else _take(order, within, dim)
    pairs = zip(op.operands, op.results, strict=True)
    return [_take(each, order, dim) if is_used(result) else None for each, result in pairs]


def convert_top_k(op: Op) -> list[Value | None]:
    """XLA orders floats by their bits here: -0.0 is below 0.0, and a NaN goes by its sign."""
    (tensor,), (values, positions) = op.operands, op.results
    dim, element = len(shape_of(tensor)) - 1, elements_of(tensor)
    if is_float(element):
        bits = bitcast(tensor, integer(element.width))
        mirrored = stablehlo.xor(bits, full_like(bits, (1 << element.width - 1) - 1))
        key = stablehlo.select(compare(bits, "LT", 0), mirrored, bits)
    else:
        key = _as_key(tensor)
    types = [tensor_type(shape_of(values), each) for each in (elements_of(key), integer(64))]
    _, found = create("shard.top_k", types, key, dim=dim, k=number_of(op, "k"))
    return [
        _take(tensor, found, dim) if is_used(values) else None,
        converted(found, elements_of(positions)),
    ]


def _padding_of(op: Op) -> list[list[int]]:
    numbers = numbers_of(op, "padding") or [0] * 2 * len(shape_of(op.operands[0]))
    return [[*pair] for pair in zip(numbers[::2], numbers[1::2], strict=True)]


def convert_cumulative(op: Op) -> list[Value] | None:
    """JAX writes one as a window that is as long as its line. None for any other window."""
    shape, window, padding = (
        shape_of(op.operands[0]),
        numbers_of(op, "window_dimensions"),
        _padding_of(op),
    )
    steps = "window_strides", "base_dilations", "window_dilations"
    dims = [dim for dim, size in enumerate(window) if size > 1 or any(padding[dim])]
    if (
        len(op.results) != 1
        or len(dims) != 1
        or {n for name in steps for n in numbers_of(op, name)} - {1}
    ):
        return None
    (dim,), (tensor, start) = dims, op.operands
    extent, reverse = shape[dim], padding[dim][0] == 0
    if window[dim] != extent or sorted(padding[dim]) != [0, extent - 1]:
        return None
    if combiner_of(body_of(op)) == "add" and is_zero(start):
        return create(
            "shard.cumsum", [tensor.type], tensor, dim=dim, reverse="unit" if reverse else None
        )
    if combiner_of(body_of(op)) == "add":
        return None
    for shift in (1 << level for level in range((extent - 1).bit_length())):
        amounts = [shift * (each == dim) for each in range(len(shape))], [0] * len(shape)
        earlier = narrowed(tensor, dim, shift * reverse, extent - shift)
        earlier = stablehlo.pad(earlier, start, amounts[reverse], amounts[not reverse], amounts[1])
        (tensor,) = on_tensors(body_of(op), earlier, tensor)
    return [tensor]


def convert_select_and_scatter(op: Op) -> list[Value]:
    """Takes each place within the window in turn, for all windows at once."""
    tensor, source, start = op.operands
    extents, counts, window = (
        shape_of(tensor),
        shape_of(source),
        numbers_of(op, "window_dimensions"),
    )
    strides = numbers_of(op, "window_strides") or [1] * len(extents)
    if np.any(_padding_of(op)) or np.prod(window) > _MOST_STEPS_OF_WINDOW:
        raise refusal(
            op,
            f"it has the window {window} and the padding {_padding_of(op)}, but may have "
            f"{_MOST_STEPS_OF_WINDOW} elements and none",
        )
    result = broadcast(start, extents, [])
    if 0 in counts:
        return [result]
    places = list(itertools.product(*map(range, window)))
    best, winner = sliced(tensor, places[0], counts, strides), full(counts, integer(32), 0)
    for number, place in enumerate(places[1:], 1):
        rival = sliced(tensor, place, counts, strides)
        (stays,) = on_tensors(body_of(op, 0), best, rival)
        best = stablehlo.select(stays, best, rival)
        winner = stablehlo.select(stays, winner, full_like(winner, number))
    for number, place in enumerate(places):
        won = stablehlo.select(compare(winner, "EQ", number), source, broadcast(start, counts, []))
        after = np.array(extents) - place - (np.array(counts) - 1) * strides - 1
        spread = stablehlo.pad(won, start, [*place], after.tolist(), [n - 1 for n in strides])
        (result,) = on_tensors(body_of(op, 1), result, spread)
    return [result]
