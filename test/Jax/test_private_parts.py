"""Each private part of JAX that `shardroute.jax._internals` names still does what we need."""

import jax
import jax.numpy as jnp
from jaxlib.mlir import ir
from shardroute.jax import _internals as internals


def test_the_arguments_that_are_kept_come_after_the_captured_ones():
    table = jnp.arange(100.0)
    lowered = jax.jit(lambda unused, i: table[i]).lower(1.0, 2)
    captured = len(internals.captured_arrays(lowered))
    assert internals.kept_arguments(lowered) == {*range(captured), captured + 1}


def test_a_call_is_inlined():
    registry = ir.DialectRegistry()
    internals.register_dialects(registry)
    with ir.Context() as context, ir.Location.unknown():
        context.append_dialect_registry(registry)
        body = "(%x: i32) -> i32 { %y = arith.addi %x, %x : i32 return %y : i32 }"
        module = ir.Module.parse(f"func.func @callee{body} func.func @caller{body}")
        callee, caller = module.body.operations
        with ir.InsertionPoint.at_block_begin(caller.entry_block):
            (result,) = internals.inline_call(callee.operation, [*caller.arguments])
        assert result.owner.name == "arith.addi" and str(caller).count("arith.addi") == 2


def test_the_generator_is_told_from_a_users_function_of_its_name():
    def threefry2x32(key):
        return jax.random.bits(key, (4,))

    traced = jax.jit(lambda key: jax.jit(threefry2x32)(key)).trace(jax.random.key(0))
    module = traced.lower(lowering_platforms=("cuda",)).compiler_ir()
    functions = [op for op in module.body.operations if op.operation.name == "func.func"]
    found = [len(each.arguments) for each in functions if internals.is_threefry(each)]
    assert found == [4]
