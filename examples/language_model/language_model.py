"""Trains a small transformer that is written in JAX, on four ranks, and compares with JAX.

The batch is cut along the axis "data". The heads, the hidden units and the vocabulary are cut along
"model", so the lookup of the tokens is routed.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import shardroute
import shardroute.jax
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

Tree = Any
HEADS, RATE = 4, 0.5
ROWS, COLUMNS = PartitionSpec("model"), PartitionSpec(None, "model")


def normed(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5)


def block(x: jax.Array, weights: Tree) -> jax.Array:
    batch, length, width = x.shape
    q, k, v = ((normed(x) @ weights[name]).reshape(batch, length, HEADS, -1) for name in "qkv")
    scores = jnp.einsum("bshd,bthd->bhst", q, k) * (width / HEADS) ** -0.5
    shares = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e30))
    x = x + jnp.einsum("bhst,bthd->bshd", shares, v).reshape(x.shape) @ weights["out"]
    return x + jax.nn.gelu(normed(x) @ weights["up"]) @ weights["down"]


def loss_of(weights: Tree, tokens: jax.Array) -> jax.Array:
    x = weights["table"][tokens[:, :-1]]
    for layer in weights["layers"]:
        x = block(x, layer)
    logits = normed(x) @ weights["table"].T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[:, 1:, None], -1).mean()


def step(weights: Tree, tokens: jax.Array) -> tuple[Tree, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
    return jax.tree.map(lambda w, g: w - RATE * g, weights, gradients), loss


def initial_weights(vocabulary: int, width: int, layers: int) -> tuple[Tree, Tree]:
    """With the axes that cut each."""
    rng = np.random.default_rng(0)
    square, wide = (width, width), (width, 4 * width)
    shapes = {"q": square, "k": square, "v": square, "out": square, "up": wide, "down": wide[::-1]}
    cuts = {name: ROWS if name in ("out", "down") else COLUMNS for name in shapes}

    def drawn(shape: tuple[int, int]) -> Any:
        return rng.normal(0, 0.05, shape).astype(np.float32)

    blocks = [{name: drawn(shape) for name, shape in shapes.items()} for _ in range(layers)]
    weights = {"table": drawn((vocabulary, width)), "layers": blocks}
    return weights, {"table": ROWS, "layers": [cuts] * layers}


def main() -> None:
    weights, cuts = initial_weights(vocabulary=64, width=32, layers=2)
    # Each sequence counts on from a token of its own.
    starts = np.random.default_rng(1).integers(64, size=(20, 8, 1))
    batches = ((starts + np.arange(17)) % 64).astype(np.int32)

    # The mesh is only described, so JAX needs no device for any of its ranks.
    mesh = AbstractMesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2)
    placed = jax.tree.map(lambda cut: NamedSharding(mesh, cut), (cuts, PartitionSpec("data")))
    jitted = jax.jit(step, in_shardings=placed, out_shardings=(placed[0], None))
    lowered = jitted.trace(weights, batches[0]).lower(lowering_platforms=("cpu",))
    program = shardroute.Program(shardroute.jax.convert(lowered))

    def train(world: shardroute.World) -> list[float]:
        leaves = jax.tree.leaves(weights)
        shapes = [shardroute.Whole(each.shape) for each in (*leaves, batches[0])]
        executable = shardroute.compile(world, program, shapes)
        plan, losses = executable.prepare(), []
        parts = [executable.distribute(number, each) for number, each in enumerate(leaves)]
        for batch in batches:
            *parts, loss = plan.run(*parts, executable.distribute(len(leaves), batch))
            losses.append(float(loss))
        return losses

    on_one_device, state = jax.jit(step), weights
    losses = shardroute.run_on_threads(4, train)[0]
    for number, (batch, loss) in enumerate(zip(batches, losses, strict=True)):
        state, wanted = on_one_device(state, batch)
        print(f"step {number + 1}: loss {loss:.4f}, and in JAX {float(wanted):.4f}")
        np.testing.assert_allclose(loss, wanted, rtol=1e-3)


if __name__ == "__main__":
    main()
