"""JAX's generator as one op. As JAX writes it, each of its 20 rounds would pass over memory.

It is Threefry-2x32 of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

from collections.abc import Sequence

from jaxlib.mlir.dialects import stablehlo

from shardroute.jax._ir import Value, elements_of, integer, parsed, shape_of, tensor_type
from shardroute.jax._tensors import bitcast, broadcast, converted, full_like

_ROTATIONS = 13, 15, 26, 6, 17, 29, 16, 24
_ROUNDS = 20
_PARITY = 0x1BD11BDA


def _body() -> str:
    """From the key %k0, %k1 and the counter %x0, %x1 to both words in one i64."""
    lines: list[str] = []

    def step(name: str, *operands: str | int, kind: str = "i32") -> str:
        names = [
            each if isinstance(each, str) else step("constant", str(each), kind=kind)
            for each in operands
        ]
        lines.append(f"%v{len(lines)} = arith.{name} {', '.join(names)} : {kind}")
        return f"%v{len(lines) - 1}"

    keys = "%k0", "%k1", step("xori", step("xori", "%k0", "%k1"), _PARITY)
    first, second = step("addi", "%x0", keys[0]), step("addi", "%x1", keys[1])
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
    words = [
        broadcast(bitcast(each, integer(32)), shape, range(len(shape_of(each))))
        for each in operands
    ]
    wide, loops = tensor_type(shape, integer(64)), ", ".join(f"d{n}" for n in range(len(shape)))
    maps = ", ".join([f"affine_map<({loops}) -> ({loops})>"] * 5)
    kinds = ", ".join(['"parallel"'] * len(shape))
    text = (
        f"%e = tensor.empty() : {wide} "
        f"%r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
        f"ins(%0, %1, %2, %3 : {', '.join(str(each.type) for each in words)}) outs(%e : {wide}) "
        f"{{ ^bb0(%k0: i32, %k1: i32, %x0: i32, %x1: i32, %old: i64): {_body()} }} -> {wide}"
    )
    both = parsed(text, wide, *words)
    halves = both, stablehlo.shift_right_logical(both, full_like(both, 32))
    return [bitcast(converted(each, integer(32)), elements_of(operands[0])) for each in halves]
