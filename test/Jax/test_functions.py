"""Control flow, shardings, per-rank functions and dense compute."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shardroute
from agreement import ALL, MESH, agree, floats, integers, program_of, sharding
from jax import lax
from jax.sharding import PartitionSpec as P


def layers(x, weights):
    def layer(x, w):
        return jnp.tanh(x @ w), x.sum(1)

    x, sums = lax.scan(jax.checkpoint(layer), x, weights, reverse=True)
    return x.sum() + sums.var()


def triangle(x, weights):
    def outer(i, x):
        x = lax.fori_loop(0, i, lambda j, x: x @ weights[j], x)
        return lax.switch(i % 3, [jnp.sin, jnp.cos, jnp.negative], x)

    return lax.fori_loop(0, 4, outer, x)


def counting(x, weights):
    def step(i, x):
        return jnp.tanh(x @ weights[i])

    _, x = lax.while_loop(lambda s: s[0] <= 2, lambda s: (s[0] + 1, step(*s)), (0, x))
    _, x = lax.while_loop(lambda s: s[0] >= 0, lambda s: (s[0] - 2, step(*s)), (2, x))
    return lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, step(*s)), (2, x))


def branches(x, weights):
    x = lax.cond(x.sum() > 0, lambda: x @ weights[0], lambda: -x)
    return lax.switch(jnp.argmax(x[0]) - 3, [jnp.sin, jnp.cos, jnp.log], x)


@pytest.mark.parametrize(
    "function", [jax.value_and_grad(layers, (0, 1)), triangle, counting, branches]
)
def test_loops_and_branches(runner, function):
    agree(runner, function, floats((8, 8), "x"), floats((3, 8, 8), None, None, "y"))


def test_a_checkpoint_is_computed_again():
    def products(wrap):
        loss = wrap(lambda x: jnp.tanh(jnp.tanh(x @ x) @ x).sum())
        return program_of(jax.value_and_grad(loss), floats((8, 8), "x")).count("math.tanh")

    assert (products(lambda loss: loss), products(jax.checkpoint)) == (2, 4)


def collectives(part):
    turn = [(0, 1), (1, 0)]
    return (
        lax.psum(part, "y") + lax.pmin(part, ALL) + lax.axis_index(("y", "x")),
        lax.pmax(part.astype("i4").astype("u4"), "x") + (part > 0),
        lax.ppermute(part, "x", turn) + lax.ppermute(part, ALL, [(0, 3), (2, 1)]),
        lax.all_to_all(part, "y", 0, 1, tiled=True).reshape(4, 4),
        lax.all_to_all(part, ("y", "x"), 1, 1, tiled=True),
        lax.psum_scatter(lax.all_gather(part, ("y", "x"), tiled=True), ALL, tiled=True),
    )


def per_rank(body):
    return jax.shard_map(body, mesh=MESH, in_specs=P("x", "y"), out_specs=P("x", "y"))


def test_collectives_of_shard_map(runner):
    agree(runner, lambda x: per_rank(collectives)(3 * x.T), floats((8, 8), ALL))


def test_a_ring_in_a_loop_has_jaxs_gradient(runner):
    def ring(part):
        def step(carry, _):
            passed = lax.ppermute(carry[0], ALL, [(n, (n + 1) % 4) for n in range(4)])
            return (passed, carry[1] + jnp.sin(part @ passed)), None

        return lax.scan(step, (part, part), length=3)[0][1]

    agree(runner, jax.grad(lambda x: per_rank(ring)(x).sum()), floats((8, 8), "x", "y"))


def test_convolutions_and_pools_with_gradients(runner):
    def network(x, first, grouped):
        layout = "NHWC", "HWIO", "NHWC"
        x = lax.conv_general_dilated(x, first, (1, 1), "SAME", dimension_numbers=layout)
        x = lax.reduce_window(jnp.tanh(x), -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = lax.conv_general_dilated(x, grouped, (2, 1), "VALID", None, (1, 2), layout, 2)
        return jnp.square(lax.reduce_window(x, 0.0, lax.add, (1, 2, 1, 1), (1,) * 4, "SAME")).sum()

    arguments = floats((2, 16, 12, 8), "x", "y"), floats((3, 3, 8, 16)), floats((2, 2, 8, 4))
    agree(runner, jax.value_and_grad(network, (0, 1, 2)), *arguments, flags=())


def test_arithmetic_keeps_jaxs_meaning(runner):
    def arithmetic(x, n):
        unsigned = n.astype("u4")
        return (
            (n // (n % 3), lax.div(n, n - 1), lax.rem(n, n - 1), n**3, n << n, n >> n, lax.clz(n)),
            (
                unsigned // 3,
                unsigned > 5,
                unsigned.astype("f4"),
                unsigned.sum(),
                lax.population_count(n),
            ),
            ((x * 1e10).astype("i4"), jnp.round(x * 4), jnp.sign(x), x % 0.3, jnp.abs(x) ** x),
            (jax.nn.gelu(x, False), jax.lax.erf_inv(x / 4), jnp.arctan2(x, 1), jnp.logaddexp(x, 1)),
            (
                x.astype("bfloat16") @ x.T.astype("bfloat16"),
                (x > 0).any(0),
                jnp.pad(x, 2, "reflect"),
            ),
        )

    agree(runner, arithmetic, floats((8, 6), ALL), integers(-40, 40, (8, 6), ALL))


@pytest.mark.parametrize("combine", [jnp.bitwise_xor, jnp.add])
def test_only_the_rounds_of_the_generator_become_one_op(runner, combine):
    def four_rounds(_, carry):
        count, first, second, keys, turns = carry
        for bits in turns[0]:
            first += second
            second = combine(first, (second << bits) | (second >> (np.uint32(32) - bits)))
        after, keys_after = count + 1, (*keys[1:], keys[0])
        first, second = first + keys[0], second + keys[1] + (count + 1).astype("u4")
        return after, first, second, keys_after, turns[::-1]

    def rounds(x, key):
        turns = np.uint32([13, 15, 26, 6]), np.uint32([17, 29, 16, 24])
        return lax.fori_loop(0, 5, four_rounds, (0, x, x * 3, (*key,), turns))[1:3]

    arguments = integers(0, 99, (8,), ALL, dtype=np.uint32), integers(0, 99, (3,), dtype=np.uint32)
    assert ("scf.for" in program_of(rounds, *arguments)) == (combine is jnp.add)
    agree(runner, rounds, *arguments)


def test_random_numbers_take_no_loop():
    assert "scf.for" not in program_of(lambda: jax.random.uniform(jax.random.key(0), (8, 4)))


def test_random_numbers_are_jaxs(runner):
    def draw(x, seed):
        first, second = jax.random.split(jax.random.wrap_key_data(seed))
        each = jax.vmap(lambda key: jax.random.bits(key, (3,)))(jax.random.split(first, 4))
        noise = jax.random.normal(jax.random.fold_in(second, 7), x.shape)
        return x * jax.random.bernoulli(first, 0.5, x.shape) + noise, each

    agree(runner, draw, floats((8, 6), ALL), integers(0, 99, (2,), dtype=np.uint32))


def test_the_signature_is_that_of_the_function():
    captured = jnp.arange(4.0)

    def step(state, unused, key, scale):
        rows = lax.with_sharding_constraint(state["w"] * scale, sharding(None, "x"))
        return {"w": state["w"] + captured}, rows

    arguments = {"w": floats((8, 4), ("y", "x"))}, floats((3,)), jax.random.key(0), 2.0
    jitted = jax.jit(step, donate_argnums=0, out_shardings=(sharding(("y", "x")), None))
    program = shardroute.Program(shardroute.jax.convert(jitted.lower(*arguments)))

    def describe(world):
        shapes = [shardroute.Whole(each) for each in [(8, 4), (3,), (2,), ()]]
        executable = shardroute.compile(world, program, shapes)
        table, results = executable.arguments[0], executable.results
        return executable.argument_positions(0)[0], table.donated, [each.shape for each in results]

    assert shardroute.run_on_threads(4, describe) == [
        (first, True, [(2, 4), (8, 2)]) for first in (0, 4, 2, 6)
    ]


def test_a_function_without_a_mesh_runs_on_any_number_of_ranks():
    program = shardroute.Program(program_of(lambda x: x[::-1] * 2, np.arange(3)))
    assert shardroute.run(program, np.arange(3, dtype="i4"), ranks=3)[0].tolist() == [4, 2, 0]


def test_names_stay_text(runner):
    mesh = jax.make_mesh((4,), ('a "b">\\',), axis_types=(jax.sharding.AxisType.Auto,))
    spec = P(mesh.axis_names[0])
    total = jax.shard_map(lambda x: lax.psum(x, spec[0]), mesh=mesh, in_specs=spec, out_specs=P())
    numbers = np.arange(8, dtype=np.float32)
    program = program_of(total, jax.device_put(numbers, jax.NamedSharding(mesh, spec)))
    runner.expect(program, [numbers], [np.float32([12, 16])], 4)


REFUSED = {
    "stablehlo.while.*number of trips": lambda x: lax.while_loop(lambda x: x.sum() < 9, jnp.exp, x),
    "stablehlo.scatter.*multiply": lambda x: x.at[x[0].astype(int)].multiply(2),
    "stablehlo.fft": lambda x: jnp.fft.fft(x),
    "stablehlo.custom_call.*lapack": lambda x: jnp.linalg.inv(x),
    "complex": lambda x: jnp.abs(lax.complex(x, x) ** 2),
    "complex.create": lambda x: (x * jnp.exp(1j * jnp.arange(8))).real,
    "stablehlo.rng_bit_generator.*threefry2x32": lambda x: jax.random.normal(
        jax.random.key(0, impl="rbg"), x.shape
    ),
    "stablehlo.custom_call.*callback": lambda x: jax.pure_callback(np.sin, x, x),
    "sdy.manual_computation.*'y'": lambda x: jax.shard_map(
        jnp.sin, mesh=MESH, in_specs=P("x"), out_specs=P("x"), axis_names={"x"}
    )(x),
    "stablehlo.all_reduce.*groups": lambda x: jax.shard_map(
        lambda p: lax.psum(p, ALL, axis_index_groups=[[0, 3], [1, 2]]),
        mesh=MESH,
        in_specs=P(ALL),
        out_specs=P(ALL),
        check_vma=False,
    )(x),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_op_and_the_line(words):
    with pytest.raises(NotImplementedError, match=rf"test_functions.py:\d+: .*{words}"):
        program_of(REFUSED[words], floats((8, 8), "x"))


def test_what_cannot_be_cut_names_the_line(runner):
    x = floats((8,), "x")
    program = program_of(lambda x: jnp.prod(x, 0), x)
    message = runner.refuse(program, [np.asarray(x)], 4, "--no-implicit-gather")
    assert "test_functions.py:" in message and "jnp.prod(x, 0)" in message


def test_only_a_lowered_function_is_taken():
    with pytest.raises(TypeError, match=r"jax.jit\(f\).lower\(...\), but got function"):
        shardroute.jax.convert(layers)


def test_the_language_model_trains_as_in_jax(capsys):
    path = Path(__file__).parents[2] / "examples/language_model/language_model.py"
    runpy.run_path(str(path), run_name="__main__")
    assert "step 20: loss 0." in capsys.readouterr().out
