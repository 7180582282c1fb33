"""Products and reductions, where StableHLO's passes would change their meaning or hide it."""

from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from shardroute.jax._ir import (
    Op,
    Value,
    body_of,
    elements_of,
    integer,
    is_unsigned,
    ops_of,
    shape_of,
    tensor_type,
    yielded_by,
)
from shardroute.jax._tensors import (
    broadcast,
    converted,
    from_signed_order,
    full_like,
    in_signed_order,
)

_CHOICES = "stablehlo.maximum", "stablehlo.minimum", "stablehlo.select"


def convert_product(op: Op) -> list[Value] | None:
    """Of a dot or a convolution. `linalg` widens each integer as a signed one, also a truth."""
    result = elements_of(op.result)
    if any(0 in shape_of(each) for each in op.operands):
        return [full_like(op.result, 0)]
    if "algorithm" in op.attributes:
        _drop_algorithm(op)
    for number, factor in enumerate(op.operands):
        element = elements_of(factor)
        if is_unsigned(element) or is_unsigned(result) or element == integer(1):
            op.operands[number] = converted(factor, result)
    return None


def _drop_algorithm(op: Op) -> None:
    """Several products of narrow floats only imitate a wider one, which we take instead."""
    algorithm = stablehlo.DotAlgorithm(op.attributes["algorithm"])
    for number, named in enumerate((algorithm.lhs_precision_type, algorithm.rhs_precision_type)):
        if algorithm.num_primitive_operations == 1 and named.width == 16:
            op.operands[number] = converted(op.operands[number], named)
    del op.attributes["algorithm"]


def convert_reduction(op: Op) -> list[Value] | None:
    """Ranks combine the extremes of signed integers, so others are chosen among as those."""
    count, tensor = len(op.results), op.operands[0]
    if 0 in shape_of(tensor):
        return [broadcast(each, shape_of(op.results[0]), []) for each in op.operands[count:]]
    if not len(op.attributes["dimensions"]):
        _reduce_over_new_dimension(op)
    element, body = elements_of(tensor), body_of(op)
    is_truth = element == integer(1)
    if not (is_unsigned(element) or is_truth) or not (chosen := _only_chosen_among(body, count)):
        return None
    for number in (0, count):
        given = op.operands[number]
        op.operands[number] = converted(given, integer(8)) if is_truth else in_signed_order(given)
    signed = elements_of(op.operands[0])
    for value in chosen:
        value.set_type(tensor_type([], signed))
        for user in (use.owner for use in value.uses):
            if "compare_type" in user.attributes:
                del user.attributes["compare_type"]
    result, uses = op.results[0], [*op.results[0].uses]
    result.set_type(tensor_type(shape_of(result), signed))
    with ir.InsertionPoint.after(op):
        restored = converted(result, element) if is_truth else from_signed_order(result, element)
    for use in uses:
        use.owner.operands[use.operand_number] = restored
    return None


def _reduce_over_new_dimension(op: Op) -> None:
    """Each element meets only the initial value, which the passes do not convert."""
    shape = shape_of(op.operands[0])
    for number in range(len(op.results)):
        op.operands[number] = broadcast(op.operands[number], [*shape, 1], range(len(shape)))
    op.attributes["dimensions"] = ir.DenseI64ArrayAttr.get([len(shape)])


def _only_chosen_among(body: Any, count: int) -> list[Value]:
    """The values of the first tensor in a body. Empty if it does more than to order them."""
    values = [body.arguments[0], body.arguments[count]]
    for op in ops_of(body)[:-1]:
        uses = [each in values for each in op.operands]
        if not any(uses):
            continue
        wanted = [False, True, True] if op.name == "stablehlo.select" else [True, True]
        if uses != wanted or op.name not in ("stablehlo.compare", *_CHOICES):
            return []
        if op.name in _CHOICES:
            values.append(op.result)
    first, *others = yielded_by(body)
    return values if first in values and not any(each in values for each in others) else []
