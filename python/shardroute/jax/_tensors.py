"""Builds StableHLO at the current insertion point."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from shardroute.jax._ir import (
    Type,
    Value,
    create,
    elements_of,
    integer,
    is_float,
    is_unsigned,
    maker_of,
    numbers_of,
    ops_of,
    shape_of,
    tensor_type,
    yielded_by,
)

_MOST_CONSTANTS = 64


def full(shape: Sequence[int], element: Type, number: int) -> Value:
    if is_float(element):
        scalar = ir.FloatAttr.get(element, number)
    else:
        scalar = ir.Attribute.parse(f"{number} : {element}")
    return stablehlo.constant(ir.DenseElementsAttr.get_splat(tensor_type(shape, element), scalar))


def full_like(model: Value, number: int) -> Value:
    return full(shape_of(model), elements_of(model), number)


def iota(shape: Sequence[int], element: Type, dim: int) -> Value:
    return stablehlo.iota(tensor_type(shape, element), dim)


def converted(tensor: Value, element: Type) -> Value:
    wanted = tensor_type(shape_of(tensor), element)
    return tensor if tensor.type == wanted else stablehlo.convert(wanted, tensor)


def bitcast(tensor: Value, element: Type) -> Value:
    wanted = tensor_type(shape_of(tensor), element)
    return tensor if tensor.type == wanted else stablehlo.bitcast_convert(wanted, tensor)


def reshaped(tensor: Value, shape: Sequence[int]) -> Value:
    wanted = tensor_type(shape, elements_of(tensor))
    return tensor if tensor.type == wanted else stablehlo.reshape(wanted, tensor)


def transposed(tensor: Value, order: Sequence[int]) -> Value:
    return tensor if list(order) == sorted(order) else stablehlo.transpose(tensor, list(order))


def broadcast(tensor: Value, shape: Sequence[int], dims: Sequence[int]) -> Value:
    wanted = tensor_type(shape, elements_of(tensor))
    if tensor.type == wanted and list(dims) == sorted(dims):
        return tensor
    return stablehlo.broadcast_in_dim(wanted, tensor, list(dims))


def sliced(
    tensor: Value, starts: Sequence[int], sizes: Sequence[int], strides: Sequence[int] = ()
) -> Value:
    if list(sizes) == shape_of(tensor):
        return tensor
    strides = list(strides) or [1] * len(starts)
    ends = [at + (n - 1) * step + 1 for at, n, step in zip(starts, sizes, strides, strict=True)]
    return stablehlo.slice(tensor, list(starts), ends, strides)


def narrowed(tensor: Value, dim: int, start: int, size: int) -> Value:
    starts, sizes = [0] * len(shape_of(tensor)), shape_of(tensor)
    starts[dim], sizes[dim] = start, size
    return sliced(tensor, starts, sizes)


def compare(left: Value, direction: str, right: Value | int) -> Value:
    right = full_like(left, right) if isinstance(right, int) else right
    return stablehlo.compare(left, right, stablehlo.ComparisonDirectionAttr.get(direction))


def clamped(tensor: Value, least: int, most: int) -> Value:
    return stablehlo.clamp(full_like(tensor, least), tensor, full_like(tensor, most))


def in_signed_order(tensor: Value) -> Value:
    """Our ops order integers as signed ones. For unsigned ones, `from_signed_order` undoes this."""
    element = elements_of(tensor)
    if not is_unsigned(element):
        return tensor
    bits = bitcast(tensor, integer(element.width))
    return stablehlo.xor(bits, full_like(bits, -(1 << element.width - 1)))


def from_signed_order(tensor: Value, element: Type) -> Value:
    if not is_unsigned(element):
        return tensor
    return bitcast(stablehlo.xor(tensor, full_like(tensor, -(1 << element.width - 1))), element)


def on_tensors(body: Any, *tensors: Value) -> list[Value]:
    """Computes a body that was written for scalars, element by element."""
    shape, copies = shape_of(tensors[0]), dict(zip(body.arguments, tensors, strict=True))

    def copy_of(value: Value) -> Value:
        return copies[value] if value in copies else broadcast(value, shape, [])

    for op in ops_of(body)[:-1]:
        if op.name == "stablehlo.constant":
            copies[op.result] = broadcast(stablehlo.constant(op.attributes["value"]), shape, [])
            continue
        types = [tensor_type(shape, elements_of(each)) for each in op.results]
        attributes = {name: op.attributes[name] for name in op.opview.attributes}
        results = create(op.name, types, *map(copy_of, op.operands), **attributes)
        copies.update(zip(op.results, results, strict=True))
    return [*map(copy_of, yielded_by(body))]


def combiner_of(body: Any) -> str | None:
    """The name of the one op of a body on two scalars, or "set" if it gives the second."""
    *steps, _ = ops_of(body)
    arguments, results = list(body.arguments), yielded_by(body)
    if len(arguments) == 2 and results == arguments[1:]:
        return "set"
    if len(steps) != 1 or results != list(steps[0].results) or list(steps[0].operands) != arguments:
        return None
    name = str(steps[0].name).removeprefix("stablehlo.")
    if elements_of(results[0]) == integer(1):
        return {"or": "maximum", "and": "minimum"}.get(name, name)
    return name


def small_constant(tensor: Value) -> np.ndarray[Any, Any] | None:
    """The integers of a tensor that JAX has put together from numbers."""
    shape = shape_of(tensor)
    kinds = "constant", "broadcast_in_dim", "reshape", "concatenate"
    op = maker_of(tensor, *(f"stablehlo.{each}" for each in kinds))
    if op is None or math.prod(shape) > _MOST_CONSTANTS:
        return None
    if op.name == "stablehlo.constant":
        return np.array([*map(int, op.attributes["value"])], object).reshape(shape)
    parts = [part for each in op.operands if (part := small_constant(each)) is not None]
    if len(parts) < len(op.operands):
        return None
    if op.name == "stablehlo.concatenate":
        return np.concatenate(parts, op.attributes["dimension"].value)
    if op.name == "stablehlo.reshape":
        return parts[0].reshape(shape)
    dims = numbers_of(op, "broadcast_dimensions")
    added = tuple(dim for dim in range(len(shape)) if dim not in dims)
    return np.broadcast_to(np.expand_dims(parts[0].transpose(np.argsort(dims)), added), shape)


def is_zero(tensor: Value) -> bool:
    """Whether it is a constant in which no bit is set."""
    op = maker_of(tensor, "stablehlo.constant", "stablehlo.broadcast_in_dim")
    if op and op.operands:
        return is_zero(op.operands[0])
    if op is None or isinstance(elements_of(tensor), ir.ComplexType):
        return False
    value = op.attributes["value"]
    return bool(value.is_splat) and str(value.get_splat_value().value) in ("0", "0.0", "False")
