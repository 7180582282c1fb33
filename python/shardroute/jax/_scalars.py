"""Finds the integers that follow from constants and the counters of loops, which the host knows."""

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith

from shardroute.jax._ir import Value, create, elements_of, integer, is_float, is_unsigned, maker_of
from shardroute.jax._tensors import small_constant

_ARITHMETIC = {
    "stablehlo.add": "arith.addi",
    "stablehlo.subtract": "arith.subi",
    "stablehlo.multiply": "arith.muli",
    "stablehlo.maximum": "arith.maxsi",
    "stablehlo.minimum": "arith.minsi",
    "stablehlo.divide": "arith.divsi",
    "stablehlo.remainder": "arith.remsi",
}
_LOGIC = {
    "stablehlo.and": "arith.andi",
    "stablehlo.or": "arith.ori",
    "stablehlo.xor": "arith.xori",
    "stablehlo.select": "arith.select",
}
_OTHERS = "stablehlo.compare", "stablehlo.convert", "stablehlo.clamp"
_PREDICATES = {"EQ": "eq", "NE": "ne", "LT": "slt", "LE": "sle", "GT": "sgt", "GE": "sge"}
_ON_TRUTHS = {"EQ": "eq", "NE": "ne", "LT": "ult", "LE": "ule", "GT": "ugt", "GE": "uge"}


def direction_of(comparison: ir.Operation) -> str:
    return str(comparison.attributes["comparison_direction"]).rstrip(">").split()[-1][-2:]


def as_tensor(scalar: Value) -> Value:
    return create("tensor.from_elements", [ir.RankedTensorType.get([], scalar.type)], scalar)[0]


def as_index(scalar: Value) -> Value:
    return arith.index_cast(ir.IndexType.get(), scalar)


def known_scalar(tensor: Value, known: dict[Value, Value | None] | None = None) -> Value | None:
    """Computes a tensor of rank 0 again as a scalar. None if it depends on data."""
    known = {} if known is None else known
    if tensor not in known:
        known[tensor] = _compute(tensor, known)
    return known[tensor]


def _compute(tensor: Value, known: dict[Value, Value | None]) -> Value | None:
    element = elements_of(tensor)
    if is_float(element) or is_unsigned(element) or not isinstance(element, ir.IntegerType):
        return None
    if (constant := small_constant(tensor)) is not None:
        return arith.constant(element, int(constant))
    if counter := maker_of(tensor, "tensor.from_elements"):
        return counter.operands[0]
    op = maker_of(tensor, *_ARITHMETIC, *_LOGIC, *_OTHERS)
    if op is None:
        return None
    operands = [scalar for each in op.operands if (scalar := known_scalar(each, known)) is not None]
    if len(operands) < len(op.operands):
        return None
    is_truth = operands[-1].type == integer(1)
    if op.name == "stablehlo.compare":
        predicate = (_ON_TRUTHS if is_truth else _PREDICATES)[direction_of(op)]
        return arith.cmpi(arith.CmpIPredicate[predicate], *operands)
    if op.name == "stablehlo.convert":
        return _converted(operands[0], element)
    if op.name in _LOGIC:
        return create(_LOGIC[op.name], [element], *operands)[0]
    if is_truth:
        return None
    if op.name == "stablehlo.clamp":
        return arith.minsi(arith.maxsi(operands[1], operands[0]), operands[2])
    # StableHLO and we give a division by zero different values.
    divides = op.name in ("stablehlo.divide", "stablehlo.remainder")
    if divides and not small_constant(op.operands[1]):
        return None
    return create(_ARITHMETIC[op.name], [element], *operands)[0]


def _converted(scalar: Value, wanted: ir.IntegerType) -> Value:
    if wanted == scalar.type:
        return scalar
    if wanted.width == 1:
        return arith.cmpi(arith.CmpIPredicate.ne, scalar, arith.constant(scalar.type, 0))
    if wanted.width < scalar.type.width:
        return arith.trunci(wanted, scalar)
    return (arith.extui if scalar.type.width == 1 else arith.extsi)(wanted, scalar)
