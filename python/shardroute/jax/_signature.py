"""Gives the program the arguments and results of the user's function."""

from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from shardroute.jax import _internals
from shardroute.jax._ir import Op, Type, body_of, refusal, tensor_type, yielded_by
from shardroute.jax._mesh import Mesh

_DONATED = "jax.buffer_donor", "tf.aliasing_output"


def _type_of(array: Any) -> Type:
    array = jax.ShapeDtypeStruct(array.shape, array.dtype)
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.eval_shape(jax.random.key_data, array)
    return tensor_type(array.shape, mlir.dtype_to_ir_type(array.dtype))


def _attributes(main: Op, key: str, count: int, mesh: Mesh) -> list[dict[str, Any]]:
    ours: list[dict[str, Any]] = [{} for _ in range(count)]
    if key not in main.attributes:
        return ours
    for own, theirs in zip(ours, main.attributes[key], strict=True):
        if "mhlo.sharding" in theirs:
            raise refusal(
                main, "it was lowered for GSPMD, but needs jax_use_shardy_partitioner=True"
            )
        stated = mesh.sharding(theirs["sdy.sharding"], main) if "sdy.sharding" in theirs else None
        if stated is not None:
            own["shard.sharding"] = stated
        if any(name in theirs for name in _DONATED):
            own["shard.donate"] = ir.UnitAttr.get()
    return ours


def convert_signature(main: Op, lowered: Any, mesh: Mesh) -> None:
    body, captured = body_of(main), _internals.captured_arrays(lowered)
    given, kept = list(body.arguments), _internals.kept_arguments(lowered)
    if any(not isinstance(each.type, ir.RankedTensorType) for each in given):
        raise refusal(main, "it has effects, as printing is one, but must be a pure function")
    remaining = iter(zip(given, _attributes(main, "arg_attrs", len(given), mesh), strict=True))
    attributes = []
    for number, array in enumerate([*captured, *jax.tree.leaves(lowered.args_info)]):
        old, stated = next(remaining) if number in kept else (None, {})
        if number >= len(captured):
            new = body.add_argument(_type_of(array), main.location)
            attributes.append(stated)
        else:
            with ir.InsertionPoint.at_block_begin(body):
                new = stablehlo.constant(_as_attribute(array))
        if old is not None:
            old.replace_all_uses_with(new)
    for _ in given:
        body.erase_argument(0)

    results = [each.type for each in yielded_by(body)]
    for key, each in (
        ("arg_attrs", attributes),
        ("res_attrs", _attributes(main, "res_attrs", len(results), mesh)),
    ):
        main.attributes[key] = ir.ArrayAttr.get([*map(ir.DictAttr.get, each)])
    main.attributes["function_type"] = ir.TypeAttr.get(
        ir.FunctionType.get(body.arguments.types, results)
    )


def _as_attribute(array: Any) -> Any:
    kind = _type_of(array)
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    values = np.asarray(array)
    if values.dtype == bool:
        return ir.Attribute.parse(f"dense<{str(values.tolist()).lower()}> : {kind}")
    return ir.Attribute.parse(f'dense<"0x{values.tobytes().hex()}"> : {kind}')
