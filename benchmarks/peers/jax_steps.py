"""Training steps in JAX, on the CPU devices of one process: `jax_steps FOLDER MODEL SHRINK`.

Leaves the converted program, its inputs and JAX's results in FOLDER. Prints JAX's microseconds, and
the collectives and the bytes that its partitioner has each of two devices send.
"""

import math
import re
import runpy
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import shardroute.jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = Any
ROWS, EVERYWHERE = PartitionSpec("model"), PartitionSpec()
CALLS = 10
# Of a collective's result, between two devices.
SHARES_SENT = {
    "all-reduce": 1,
    "all-gather": 0.5,
    "all-to-all": 0.5,
    "reduce-scatter": 1,
    "collective-permute": 1,
}
rng = np.random.default_rng(0)


class Training(NamedTuple):
    """The step takes the weights, which are donated, and gives new ones and the loss."""

    step: Callable[..., tuple[Tree, jax.Array]]
    arguments: tuple[Tree, ...]
    cuts: tuple[Tree, ...]


def _floats(*shape: int) -> Any:
    return rng.standard_normal(shape, np.float32) * 0.1


def _descent(loss_of: Callable[..., jax.Array]) -> Callable[..., tuple[Tree, jax.Array]]:
    def step(weights: Tree, *data: jax.Array) -> tuple[Tree, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(weights, *data)
        return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients), loss

    return step


def transformer(shrink: int) -> Training:
    path = Path(__file__).parents[2] / "examples/language_model/language_model.py"
    example, width = runpy.run_path(str(path)), 256 if shrink == 1 else 16
    weights, cuts = example["initial_weights"](8 * width, width, layers=4)
    tokens = rng.integers(8 * width, size=(8, width // 2 + 1), dtype=np.int32)
    return Training(example["step"], (weights, tokens), (cuts, EVERYWHERE))


def graph_network(shrink: int) -> Training:
    """Three rounds of messages on a grid, in which each node hears its six neighbours."""
    side, width = 256 if shrink == 1 else 8, 32
    nodes = np.arange(side**2, dtype=np.int32)
    steps = np.array([1, -1, side, -side, side + 1, -side - 1], np.int32)
    senders, receivers = ((nodes[:, None] + steps) % side**2).ravel(), nodes.repeat(len(steps))

    def loss_of(weights: Tree, x: jax.Array, senders: jax.Array, receivers: jax.Array) -> jax.Array:
        for own, theirs in weights:
            x = jax.nn.relu(x @ own + jax.ops.segment_sum(x[senders], receivers, len(x)) @ theirs)
        return jnp.square(x).mean()

    weights = [(_floats(width, width), _floats(width, width)) for _ in range(3)]
    arguments = weights, _floats(side**2, width), senders, receivers
    return Training(_descent(loss_of), arguments, (EVERYWHERE, ROWS, ROWS, ROWS))


def embedding(shrink: int) -> Training:
    """Each of 4,096 samples sums 26 rows of a table of 2,000,000 x 64, and a perceptron follows."""
    rows, samples = (2_000_000, 4096) if shrink == 1 else (2000, 16)

    def loss_of(weights: Tree, ids: jax.Array, labels: jax.Array) -> jax.Array:
        table, hidden, last = weights
        return jnp.square(jax.nn.relu(table[ids].sum(1) @ hidden) @ last - labels).mean()

    weights = _floats(rows, 64), _floats(64, 64), _floats(64)
    arguments = weights, rng.integers(rows, size=(samples, 26), dtype=np.int32), _floats(samples)
    return Training(_descent(loss_of), arguments, ((ROWS, EVERYWHERE, EVERYWHERE), ROWS, ROWS))


def _traffic(module: str) -> tuple[int, float]:
    found = re.findall(rf" = (.*?) ({'|'.join(SHARES_SENT)})(?:-start)?\(", module)
    sent = sum(
        SHARES_SENT[name] * int(bits or 8) / 8 * math.prod(map(int, re.findall(r"\d+", extents)))
        for results, name in found
        for bits, extents in re.findall(r"[a-z](\d*)\[([\d,]*)\]", results)
    )
    return len(found), sent


def main() -> None:
    folder, name, shrink = sys.argv[1:]
    models = {each.__name__: each for each in (transformer, graph_network, embedding)}
    step, arguments, cuts = models[name](int(shrink))
    mesh = Mesh(np.array(jax.devices()), ("model",))
    placed = jax.tree.map(lambda cut: NamedSharding(mesh, cut), cuts)
    weights, *data = jax.device_put(arguments, placed)
    lowered = jax.jit(step, out_shardings=(placed[0], None), donate_argnums=0).lower(weights, *data)
    Path(folder, "p.mlir").write_text(shardroute.jax.convert(lowered))
    for number, array in enumerate(jax.tree.leaves(arguments)):
        np.save(f"{folder}/input{number}.npy", array)

    compiled = lowered.compile()
    weights, loss = compiled(weights, *data)
    for number, array in enumerate([*jax.tree.leaves(weights), loss]):
        np.save(f"{folder}/result{number}.npy", np.array(array))

    def call() -> None:
        nonlocal weights
        weights, _ = jax.block_until_ready(compiled(weights, *data))

    seconds = statistics.median(timeit.repeat(call, number=1, repeat=CALLS))
    print(1e6 * seconds, *_traffic(compiled.as_text()))


if __name__ == "__main__":
    main()
