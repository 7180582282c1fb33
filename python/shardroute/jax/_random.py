"""JAX's generator as one op. As JAX writes it, each of its 20 rounds would pass over memory.

It is Threefry-2x32 of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir.dialects import stablehlo

from shardroute.jax._ir import (
    Op,
    Value,
    body_of,
    elements_of,
    integer,
    is_used,
    numbers_of,
    ops_of,
    parsed,
    shape_of,
    tensor_type,
    yielded_by,
)
from shardroute.jax._tensors import bitcast, broadcast, converted, full_like, small_constant

_ROTATIONS = 13, 15, 26, 6, 17, 29, 16, 24
_ROUNDS = 20
_PARITY = 0x1BD11BDA


def _body() -> str:
    """From the keys %k0, %k1, %k2 and the state %x0, %x1 to both words in one i64."""
    lines: list[str] = []

    def step(name: str, *operands: str | int, kind: str = "i32") -> str:
        names = [
            each if isinstance(each, str) else step("constant", str(each), kind=kind)
            for each in operands
        ]
        lines.append(f"%v{len(lines)} = arith.{name} {', '.join(names)} : {kind}")
        return f"%v{len(lines) - 1}"

    keys, first, second = ("%k0", "%k1", "%k2"), "%x0", "%x1"
    for number in range(_ROUNDS):
        bits, first = _ROTATIONS[number % len(_ROTATIONS)], step("addi", first, second)
        rotated = step("ori", step("shli", second, bits), step("shrui", second, 32 - bits))
        second = step("xori", first, rotated)
        if number % 4 == 3:
            injection = number // 4 + 1
            first = step("addi", first, keys[injection % 3])
            second = step("addi", second, step("addi", keys[(injection + 1) % 3], injection))
    low, high = (step("extui", each, kind="i32 to i64") for each in (first, second))
    both = step("ori", low, step("shli", high, 32, kind="i64"), kind="i64")
    return " ".join([*lines, f"linalg.yield {both} : i64"])


def threefry(operands: Sequence[Value], shape: list[int]) -> list[Value]:
    """The operands are the two words of the key, and then of the counter."""
    first, second, low, high = (_spread(each, shape) for each in operands)
    third = stablehlo.xor(stablehlo.xor(first, second), full_like(first, _PARITY))
    state = stablehlo.add(low, first), stablehlo.add(high, second)
    return _rounds([first, second, third, *state], shape)


def convert_rounds(loop: Op) -> list[Value | None] | None:
    """For a CPU, later versions of JAX write the rounds as a loop, with no function around it."""
    used = {number for number, each in enumerate(loop.results) if is_used(each)}
    if len(loop.results) != 9 or used - {2, 3}:
        return None
    trips, injections, low, high, second, third, first, even, odd = loop.operands
    constants = [small_constant(each) for each in (trips, injections, even, odd)]
    numbers = [int(n) for each in constants if each is not None for n in each.ravel()]
    if numbers != [0, 0, *_ROTATIONS] or str(elements_of(low)) != "ui32":
        return None
    if [_formulas_of(body_of(loop, region)) for region in (0, 1)] != _formulas_of_rounds():
        return None
    return [None, None, *_rounds([first, second, third, low, high], shape_of(low)), *[None] * 5]


def _formulas_of(block: Any) -> list[Any]:
    """What it yields, as nested tuples over the numbers of its arguments."""
    known: dict[Value, Any] = {each: number for number, each in enumerate(block.arguments)}
    for op in ops_of(block)[:-1]:
        name, operands = op.name.removeprefix("stablehlo."), [*map(known.get, op.operands)]
        if len(op.results) != 1:
            return []
        dims = numbers_of(op, "broadcast_dimensions")
        if name == "constant":
            known[op.result] = str(op.attributes["value"]).partition(" :")[0]
        elif (name == "reshape" and not shape_of(op.result)) or (
            name == "broadcast_in_dim" and dims == [*range(len(dims))]
        ):
            known[op.result] = operands[0]
        elif name == "compare":
            known[op.result] = (
                stablehlo.ComparisonDirectionAttr(op.attributes["comparison_direction"]).value,
                *operands,
            )
        else:
            known[op.result] = name, *operands, *numbers_of(op, "start_indices")
    return [*map(known.get, yielded_by(block))]


def _formulas_of_rounds() -> list[list[Any]]:
    """Those of the loop's test, and of its body."""
    first: Any = 2
    second: Any = 3
    for bits in (("slice", 7, number) for number in range(4)):
        first = "add", first, second
        right = "shift_right_logical", second, ("subtract", "dense<32>", bits)
        second = "xor", first, ("or", ("shift_left", second, bits), right)
    trips, injections = (("add", number, "dense<1>") for number in (0, 1))
    state = ("add", first, 4), ("add", ("add", second, 5), ("convert", injections))
    return [[("LT", 0, "dense<5>")], [trips, injections, *state, 5, 6, 4, 8, 7]]


def _spread(tensor: Value, shape: list[int]) -> Value:
    return broadcast(tensor, shape, range(len(shape_of(tensor))))


def _rounds(operands: Sequence[Value], shape: list[int]) -> list[Value]:
    """The operands are the three keys, and then the two words of the state."""
    words = [_spread(bitcast(each, integer(32)), shape) for each in operands]
    wide, loops = tensor_type(shape, integer(64)), ", ".join(f"d{n}" for n in range(len(shape)))
    maps = ", ".join([f"affine_map<({loops}) -> ({loops})>"] * 6)
    kinds = ", ".join(['"parallel"'] * len(shape))
    text = (
        f"%e = tensor.empty() : {wide} "
        f"%r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
        f"ins(%0, %1, %2, %3, %4 : {', '.join(str(each.type) for each in words)}) "
        f"outs(%e : {wide}) "
        "{ ^bb0(%k0: i32, %k1: i32, %k2: i32, %x0: i32, %x1: i32, %old: i64): "
        f"{_body()} }} -> {wide}"
    )
    both = parsed(text, wide, *words)
    halves = both, stablehlo.shift_right_logical(both, full_like(both, 32))
    return [bitcast(converted(each, integer(32)), elements_of(operands[0])) for each in halves]
