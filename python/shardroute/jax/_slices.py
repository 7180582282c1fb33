"""Slices and updates at an offset, which StableHLO clamps so that they fit."""

from collections.abc import Sequence

from jaxlib.mlir.dialects import arith

from shardroute.jax._ir import Op, Value, create, elements_of, numbers_of, parsed, shape_of
from shardroute.jax._scalars import as_index, known_scalar
from shardroute.jax._windows import as_position


def _offsets(starts: Sequence[Value], extents: list[int], sizes: list[int]) -> list[Value]:
    offsets = []
    for start, extent, size in zip(starts, extents, sizes, strict=True):
        scalar = known_scalar(start)
        if scalar is None or scalar.type.width < 32:
            start = as_position(start, extent)
            (scalar,) = create("tensor.extract", [elements_of(start)], start)
        least, most = (arith.constant(scalar.type, each) for each in (0, extent - size))
        offsets.append(
            as_index(arith.minsi(arith.maxsi(scalar, least), most) if size < extent else least)
        )
    return offsets


def _box(first: int, sizes: list[int]) -> str:
    offsets = ", ".join(f"%{first + dim}" for dim in range(len(sizes)))
    return f"[{offsets}] {sizes} {[1] * len(sizes)}"


def convert_dynamic_slice(op: Op) -> list[Value]:
    (tensor, *starts), sizes = op.operands, numbers_of(op, "slice_sizes")
    text = f"%r = tensor.extract_slice %0{_box(1, sizes)} : {tensor.type} to {op.result.type}"
    return [parsed(text, op.result.type, tensor, *_offsets(starts, shape_of(tensor), sizes))]


def updated(tensor: Value, update: Value, starts: Sequence[Value]) -> Value:
    sizes = shape_of(update)
    text = f"%r = tensor.insert_slice %1 into %0{_box(2, sizes)} : {update.type} into {tensor.type}"
    return parsed(text, tensor.type, tensor, update, *_offsets(starts, shape_of(tensor), sizes))


def convert_dynamic_update_slice(op: Op) -> list[Value]:
    tensor, update, *starts = op.operands
    return [updated(tensor, update, starts)]
