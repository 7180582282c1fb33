"""The steps from StableHLO to a program.

The ops that have a counterpart in the dialect are replaced here. StableHLO's own passes then turn
the others into `linalg`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import chlo, sdy, stablehlo

from shardroute.jax import _control, _indexing, _internals, _lines, _reductions, _slices
from shardroute.jax._ir import (
    Op,
    Value,
    create,
    elements_of,
    is_float,
    maker_of,
    nested_ops,
    number_of,
    parsed,
    refusal,
    replace,
    shape_of,
    users_line,
)
from shardroute.jax._mesh import Mesh
from shardroute.jax._per_rank import PerRank
from shardroute.jax._signature import convert_signature
from shardroute.jax._tensors import broadcast, full_like

Rule = Callable[[Op], Sequence[Value | None] | None]

_TO_LINALG = "func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg"
_DIALECTS = "arith", "func", "linalg", "math", "scf", "shard", "tensor"


def convert(lowered: jax.stages.Lowered) -> str:
    """The program for what `jax.jit(f).lower(...)` gives.

    It takes the leaves of the function's arguments and gives those of its results, with their
    shardings. What it cannot convert raises a `NotImplementedError` that names the line of Python.
    """
    if not isinstance(lowered, jax.stages.Lowered):
        raise TypeError(
            f"convert needs the result of jax.jit(f).lower(...), but got {type(lowered).__name__}"
        )
    with _new_context(), ir.Location.unknown():
        # The passes load the dialects that they make, which our replacements need too.
        _run(_TO_LINALG, ir.Module.create())
        module = ir.Module.parse(lowered.as_text(debug_info=True))
        mesh, main = Mesh(module), _control.inline_calls(module)
        for op in nested_ops(main):
            place = users_line(op.location)
            op.location = ir.Location.file(*place) if place else ir.Location.unknown()
            _require_static_shapes(op)
        convert_signature(main, lowered, mesh)
        _control.convert_control(main)
        _apply(_rules(mesh, PerRank(module, mesh)), module)
        _apply(_SHAPE_RULES, module)
        mesh.declare(module)
        for name in [*module.operation.attributes]:
            del module.operation.attributes[name]
        _run(_TO_LINALG, module)
        _apply({"builtin.unrealized_conversion_cast": _reinterpret}, module)
        _run("canonicalize,cse", module)
        _refuse_what_is_left(module)
        return str(module.operation.get_asm(enable_debug_info=True, assume_verified=True))


@cache
def _register_passes() -> None:
    stablehlo.register_stablehlo_passes()


def _new_context() -> Any:
    _register_passes()
    context, registry = ir.Context(), ir.DialectRegistry()
    _internals.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    for dialect in (stablehlo, chlo, sdy):
        dialect.register_dialect(context)
    context.allow_unregistered_dialects = True
    context.enable_multithreading(False)
    return context


def _run(passes: str, module: Any) -> None:
    try:
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
    except ir.MLIRError as error:
        (first, *_) = error.error_diagnostics
        place = users_line(first.location)
        where = f"{place[0]}:{place[1]}: " if place else ""
        raise NotImplementedError(where + first.message.partition(" that was")[0]) from error


def _apply(rules: Mapping[str, Rule], module: Any) -> None:
    for op in nested_ops(module.operation):
        if "sdy.sharding" in op.attributes:
            del op.attributes["sdy.sharding"]
        if rule := _empty if _gives_nothing(op) else rules.get(op.name):
            with ir.InsertionPoint(op), op.location:
                values = rule(op)
            if values is not None:
                replace(op, values)


def _refuse_what_is_left(module: Any) -> None:
    left = [op for op in nested_ops(module.operation) if op.name.split(".")[0] not in _DIALECTS]
    if left:
        as_written = [op for op in left if op.name.startswith("stablehlo.") and op.results]
        raise refusal((as_written or left)[0], "no op of a program has its meaning")


def _require_static_shapes(op: Op) -> None:
    for kind in op.results.types:
        if isinstance(kind, ir.ShapedType) and not kind.has_static_shape:
            raise refusal(op, f"it gives {kind}, but must give a static shape")


def _rules(mesh: Mesh, per_rank: PerRank) -> dict[str, Rule]:
    return {
        "chlo.top_k": _lines.convert_top_k,
        "sdy.manual_computation": per_rank.convert_shard_map,
        "sdy.reshard": mesh.convert_constraint,
        "sdy.sharding_constraint": mesh.convert_constraint,
        "stablehlo.all_gather": per_rank.convert_all_gather,
        "stablehlo.all_reduce": per_rank.convert_all_reduce,
        "stablehlo.all_to_all": per_rank.convert_all_to_all,
        "stablehlo.collective_permute": per_rank.convert_permute,
        "stablehlo.convolution": _reductions.convert_product,
        "stablehlo.custom_call": _custom_call,
        "stablehlo.dot_general": _reductions.convert_product,
        "stablehlo.dynamic_slice": _slices.convert_dynamic_slice,
        "stablehlo.dynamic_update_slice": _slices.convert_dynamic_update_slice,
        "stablehlo.gather": _indexing.convert_gather,
        "stablehlo.optimization_barrier": _barrier,
        "stablehlo.partition_id": per_rank.convert_partition_id,
        "stablehlo.reduce": _reductions.convert_reduction,
        "stablehlo.reduce_scatter": per_rank.convert_reduce_scatter,
        "stablehlo.reduce_window": _lines.convert_cumulative,
        "stablehlo.rng_bit_generator": _refuse_generator,
        "stablehlo.scatter": _indexing.convert_scatter,
        "stablehlo.select": _indexing.convert_masked_gather,
        "stablehlo.select_and_scatter": _lines.convert_select_and_scatter,
        "stablehlo.sort": _lines.convert_sort,
    }


def _gives_nothing(op: Op) -> bool:
    kinds = op.results.types if op.name.startswith("stablehlo.") else []
    return len(kinds) == 1 and isinstance(kinds[0], ir.RankedTensorType) and 0 in kinds[0].shape


def _empty(op: Op) -> list[Value]:
    """StableHLO allows such a slice to start past the end, and `tensor` does not."""
    return create("tensor.empty", [op.result.type])


def _custom_call(op: Op) -> list[Value]:
    target = op.attributes["call_target_name"].value
    if target != "AllocateBuffer":
        raise refusal(op, f"it calls {target}, which only XLA has")
    return [full_like(op.result, 0)]


def _refuse_generator(op: Op) -> None:
    raise refusal(op, "its bits depend on XLA's backend; use JAX's default keys, threefry2x32")


def _barrier(op: Op) -> list[Value]:
    """Copies keep what `jax.checkpoint` computes again from being merged with the first time."""
    text = "%e = tensor.empty() : {0} %r = linalg.copy ins(%0 : {0}) outs(%e : {0}) -> {0}"
    return [
        parsed(text.format(each.type), each.type, each)
        if is_float(elements_of(each)) and shape_of(each)
        else each
        for each in op.operands
    ]


def _concatenate(op: Op) -> list[Value]:
    return create("tensor.concat", [op.result.type], *op.operands, dim=number_of(op, "dimension"))


def _pad(op: Op) -> list[Value] | None:
    tensor, filler = op.operands
    return [broadcast(filler, shape_of(op.result), [])] if 0 in shape_of(tensor) else None


def _reshape(op: Op) -> list[Value] | None:
    """StableHLO's passes would go through one flat dimension, and lose all cuts but one."""
    (tensor,), shape = op.operands, shape_of(op.result)
    if math.prod(shape) <= 1:
        return None
    extents = f"tensor<{len(shape)}xindex>"
    text = (
        f"%shape = arith.constant dense<{shape}> : {extents} "
        f"%r = tensor.reshape %0(%shape) : ({tensor.type}, {extents}) -> {op.result.type}"
    )
    return [parsed(text, op.result.type, tensor)]


def _broadcast(op: Op) -> list[Value] | None:
    """A constant of one value is made wherever it is needed, and decides no placement."""
    constant = maker_of(op.operands[0], "stablehlo.constant")
    if constant is None or isinstance(elements_of(op.result), ir.ComplexType):
        return None
    if not (value := constant.attributes["value"]).is_splat:
        return None
    splat = ir.DenseElementsAttr.get_splat(op.result.type, value.get_splat_value())
    return [stablehlo.constant(splat)]


def _reinterpret(op: Op) -> list[Value] | None:
    """The passes compute on signless integers, and leave casts from and to unsigned ones."""
    if not isinstance(op.result.type, ir.RankedTensorType):
        return None
    return create("tensor.bitcast", [op.result.type], *op.operands)


_SHAPE_RULES: dict[str, Rule] = {
    "stablehlo.broadcast_in_dim": _broadcast,
    "stablehlo.concatenate": _concatenate,
    "stablehlo.pad": _pad,
    "stablehlo.reshape": _reshape,
}
