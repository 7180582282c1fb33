"""Reads and edits MLIR through jaxlib's bindings."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from jaxlib.mlir import ir

from shardroute.jax import _internals

Op: TypeAlias = Any
Value: TypeAlias = Any
Type: TypeAlias = Any

_PLACE = re.compile(r'("(?:[^"\\]|\\.)*"):(\d+):(\d+)')


def users_line(location: Any) -> tuple[str, int, int] | None:
    """JAX leaves its own frames out of a traceback, so this is the innermost one."""
    found = _PLACE.search(str(location))
    return found and (ir.Attribute.parse(found[1]).value, int(found[2]), int(found[3]))


def refusal(op: Op, reason: str) -> NotImplementedError:
    place = users_line(op.location)
    where = f"{place[0]}:{place[1]}: " if place else ""
    return NotImplementedError(f"{where}{op.name} cannot be converted: {reason}")


def body_of(op: Op, region: int = 0) -> Any:
    return op.regions[region].blocks[0]


def ops_of(block: Any) -> list[Op]:
    return [each.operation for each in block.operations]


def yielded_by(block: Any) -> list[Value]:
    return list(block.operations[len(block.operations) - 1].operands)


def nested_ops(op: Op) -> Iterator[Op]:
    """Inner ones first, and so that the one at hand may be replaced."""
    for region in op.regions:
        for block in region.blocks:
            for inner in ops_of(block):
                yield from nested_ops(inner)
                yield inner


def maker_of(value: Value, *names: str) -> Op | None:
    """The op that gives the value, if it has one of these names."""
    op = getattr(value.owner, "operation", None)
    return op if op is not None and op.name in names else None


def is_used(value: Value) -> bool:
    return any(True for _ in value.uses)


def replace(op: Op, values: Sequence[Value | None]) -> None:
    """A result that is not used needs no value."""
    for result, value in zip(op.results, values, strict=True):
        if value is not None:
            result.replace_all_uses_with(value)
    op.erase()


def move_body(block: Any, arguments: Sequence[Value], before: Op) -> list[Value]:
    """Moves all ops but the terminator, and returns what that yields."""
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value)
    for op in ops_of(block)[:-1]:
        op.move_before(before)
    return yielded_by(block)


def shape_of(value: Value) -> list[int]:
    return list(value.type.shape)


def elements_of(value: Value) -> Type:
    return value.type.element_type


def tensor_type(shape: Sequence[int], element: Type) -> Type:
    return ir.RankedTensorType.get(list(shape), element)


def integer(width: int) -> Type:
    return ir.IntegerType.get_signless(width)


def is_unsigned(element: Type) -> bool:
    return isinstance(element, ir.IntegerType) and element.is_unsigned


def is_float(element: Type) -> bool:
    return isinstance(element, ir.FloatType)


def number_of(op: Op, name: str) -> int:
    return int(op.attributes[name].value)


def numbers_of(op: Op, name: str) -> list[int]:
    """Empty if the op lacks the attribute."""
    return list(op.attributes[name]) if name in op.attributes else []


def attribute(value: Any) -> Any:
    if isinstance(value, int):
        return ir.IntegerAttr.get(integer(64), value)
    if isinstance(value, list):
        return ir.DenseI64ArrayAttr.get(value)
    return ir.Attribute.parse(value) if isinstance(value, str) else value


def create(name: str, types: Sequence[Type], *operands: Value, **attributes: Any) -> list[Value]:
    """An attribute is a number, a list of them, or its text. None leaves it out."""
    given = {key: attribute(value) for key, value in attributes.items() if value is not None}
    return list(ir.Operation.create(name, list(types), list(operands), given).results)


def parsed(text: str, result: Type, *operands: Value) -> Value:
    """For ops that the bindings have no builder for. The text makes %r of %0, %1 and so on."""
    arguments = ", ".join(f"%{number}: {each.type}" for number, each in enumerate(operands))
    module = ir.Module.parse(
        f"func.func @f({arguments}) -> {result} {{ {text} return %r : {result} }}"
    )
    function = ops_of(module.body)[0]
    for op in nested_ops(function):
        op.location = ir.Location.current
    return _internals.inline_call(function, list(operands))[0]
