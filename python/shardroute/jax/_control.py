"""Calls, loops and branches."""

from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, scf, stablehlo

from shardroute.jax import _internals, _random
from shardroute.jax._ir import (
    Op,
    Value,
    body_of,
    maker_of,
    move_body,
    nested_ops,
    ops_of,
    refusal,
    replace,
    shape_of,
    yielded_by,
)
from shardroute.jax._scalars import as_index, as_tensor, direction_of, known_scalar
from shardroute.jax._tensors import compare, small_constant

_CALLEES = {"func.call": "callee", "stablehlo.composite": "decomposition"}


def inline_calls(module: Any) -> Op:
    """Leaves only the main function, and returns it."""
    functions = {
        op.attributes["sym_name"].value: op for op in ops_of(module.body) if op.name == "func.func"
    }
    flat: set[str] = set()

    def results_of(call: Op, name: str) -> list[Value]:
        if _internals.is_threefry(functions[name]):
            return _random.threefry([*call.operands], shape_of(call.results[0]))
        return list(_internals.inline_call(flattened(name), [*call.operands], call.location))

    def flattened(name: str) -> Op:
        if name not in flat:
            flat.add(name)
            for op in nested_ops(functions[name]):
                if op.name in _CALLEES:
                    with ir.InsertionPoint(op), op.location:
                        replace(op, results_of(op, op.attributes[_CALLEES[op.name]].value))
        return functions[name]

    main = flattened("main")
    for name, function in functions.items():
        if name != "main":
            function.erase()
    return main


def convert_control(op: Op) -> None:
    """Outer ones first, since the bounds of an inner one may follow from their counters."""
    for region in op.regions:
        for inner in (each for block in region.blocks for each in ops_of(block)):
            with ir.InsertionPoint(inner), inner.location:
                if inner.name == "stablehlo.while":
                    _convert_loop(inner)
                    continue
                convert_control(inner)
                if inner.name == "stablehlo.case":
                    replace(inner, _branches(inner))


def _convert_loop(op: Op) -> None:
    if words := _random.convert_rounds(op):
        return replace(op, words)
    test, body, inits = body_of(op, 0), body_of(op, 1), list(op.operands)
    changing = []
    for number, yielded in enumerate(yielded_by(body)):
        if yielded == body.arguments[number]:
            for block in (test, body):
                block.arguments[number].replace_all_uses_with(inits[number])
        else:
            changing.append(number)
    counters = _counters_of(op)
    start, end, step = _bounds_of(op, counters)
    loop = scf.ForOp(start, end, step, [inits[number] for number in changing])
    arguments, results = list(inits), list(inits)
    for number, carried, result in zip(changing, loop.inner_iter_args, loop.results, strict=True):
        arguments[number], results[number] = carried, result
    with ir.InsertionPoint(loop.body):
        trip = arith.divui(arith.subi(loop.induction_variable, start), step)
        for number, (first, increment) in counters.items():
            passed = arith.muli(
                arith.index_cast(first.type, trip), arith.constant(first.type, increment)
            )
            arguments[number] = as_tensor(arith.addi(first, passed))
        terminator = scf.YieldOp(loop.inner_iter_args).operation
    yielded = move_body(body, arguments, terminator)
    for place, number in enumerate(changing):
        terminator.operands[place] = yielded[number]
    replace(op, results)
    convert_control(loop.operation)


def _counters_of(op: Op) -> dict[int, tuple[Value, int]]:
    """By its place, the start and the increment of each carried integer that the host knows."""
    body, counters = body_of(op, 1), {}
    for number, yielded in enumerate(yielded_by(body)):
        addition = maker_of(yielded, "stablehlo.add", "stablehlo.subtract")
        if addition and not shape_of(yielded) and addition.operands[0] == body.arguments[number]:
            first = known_scalar(op.operands[number])
            if (
                first is not None
                and (increment := small_constant(addition.operands[1])) is not None
            ):
                sign = 1 if addition.name == "stablehlo.add" else -1
                counters[number] = first, sign * int(increment)
    return counters


def _index(number: int) -> Value:
    return arith.constant(ir.IndexType.get(), int(number))


def _bounds_of(op: Op, counters: dict[int, tuple[Value, int]]) -> tuple[Value, Value, Value]:
    """Those of a loop that counts down are negated."""
    test = body_of(op, 0)
    comparison = maker_of(yielded_by(test)[0], "stablehlo.compare")
    for number, (first, increment) in counters.items():
        if comparison is None or comparison.operands[0] != test.arguments[number]:
            continue
        end, direction = known_scalar(comparison.operands[1]), direction_of(comparison)
        if end is None or increment == 0 or direction[0] != ("L" if increment > 0 else "G"):
            continue
        start, end = as_index(first), as_index(end)
        if increment < 0:
            start, end = arith.subi(_index(0), start), arith.subi(_index(0), end)
        return start, arith.addi(end, _index(direction[1] == "E")), _index(abs(increment))
    raise refusal(
        op,
        "its number of trips does not follow from constants, so the host would have to wait for "
        "the device in each; use lax.scan, or lax.fori_loop with Python numbers as its bounds",
    )


def _branches(op: Op) -> list[Value]:
    bodies, choice = [region.blocks[0] for region in op.regions], op.operands[0]
    if (scalar := known_scalar(choice)) is not None and len(bodies) > 1:
        return list(_choose_on_host(scalar, bodies, 0, [each.type for each in op.results]).results)
    # The host never waits for data. All ops are pure and stay in range, so each branch may run.
    *others, results = [move_body(body, [], op) for body in bodies]
    for number, values in enumerate(others):
        is_chosen, pairs = compare(choice, "EQ", number), zip(values, results, strict=True)
        results = [stablehlo.select(is_chosen, own, other) for own, other in pairs]
    return results


def _choose_on_host(choice: Value, bodies: list[Any], first: int, types: list[Any]) -> Op:
    is_first = arith.cmpi(arith.CmpIPredicate.eq, choice, arith.constant(choice.type, first))
    branch = ir.Operation.create("scf.if", types, [is_first], regions=2)
    for region, number in zip(branch.regions, (first, first + 1), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            if first < number < len(bodies) - 1:
                scf.YieldOp(_choose_on_host(choice, bodies, number, types).results)
            else:
                move_body(bodies[number], [], scf.YieldOp(yielded_by(bodies[number])).operation)
    return branch
