"""Times a model in JAX, on the CPU devices of one process: `jax_models FOLDER MODEL CALLS`.

FOLDER holds the model's inputs and numpy's results. Prints `VARIANT MICROSECONDS` for each way to
write the model. Positions are i32, as is JAX's default, and are promised to be in bounds.
"""

import statistics
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from index_ops import INDEX_OPS
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from models import CHOICES, EXPERTS, require_close, seats_for
from workloads import Array as HostArray

AXIS = "x"
ROWS, EVERYWHERE = PartitionSpec(AXIS), PartitionSpec()

# A name, and a call whose arguments are already on the devices.
Variants = Iterator[tuple[str, Callable[[], list[Array]]]]
# Takes the rows of all nodes and the ends of all edges, and adds each source's row to its target's.
Spread = Callable[[Array, Array, Array], Array]


def _take(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _add(table: Array, index: Array, rows: Array) -> Array:
    return table.at[index].add(rows, mode="promise_in_bounds", wrap_negative_indices=False)


def _put(mesh: Mesh, spec: PartitionSpec, *arrays: HostArray) -> list[Array]:
    return [jax.device_put(array, NamedSharding(mesh, spec)) for array in arrays]


def _spread_plainly(h: Array, source: Array, target: Array) -> Array:
    """Leaves the collectives to the partitioner."""
    return _add(h, target, _take(h, source))


def _spread_to_all(h: Array, source: Array, target: Array) -> Array:
    whole = lax.all_gather(h, AXIS, tiled=True)
    sums = _add(jnp.zeros_like(whole), target, _take(whole, source))
    return h + lax.psum_scatter(sums, AXIS, tiled=True)


def _spread_to_own(h: Array, source: Array, target: Array) -> Array:
    rows = _take(lax.all_gather(h, AXIS, tiled=True), source)
    return h.at[target].add(rows, mode="drop", indices_are_sorted=True, wrap_negative_indices=False)


def _deal_by_target(source: HostArray, target: HostArray, nodes: int, ranks: int) -> HostArray:
    """Each rank gets the edges into its own nodes, sorted, and padded with edges to nowhere."""
    block, order = nodes // ranks, np.argsort(target, kind="stable")
    counts = np.bincount(target // block, minlength=ranks)
    dealt = np.zeros((2, ranks, counts.max()), target.dtype)
    dealt[1] = block
    for rank, own in enumerate(np.split(order, np.cumsum(counts)[:-1])):
        dealt[:, rank, : len(own)] = source[own], target[own] - rank * block
    return dealt.reshape(2, -1)


def _step(
    spread: Spread, weights: list[Array], nodes: list[Array], edges: list[Array]
) -> list[Array]:
    features, labels, share = nodes

    def loss_of(w1: Array, w2: Array) -> Array:
        hidden = jax.nn.relu(spread(features @ w1, *edges) * share[:, None])
        errors = spread(hidden @ w2, *edges) * share[:, None] - labels
        return jnp.sum(errors * errors) / len(errors)

    loss, gradients = jax.value_and_grad(loss_of, (0, 1))(*weights)
    return [loss, *gradients]


def _network(mesh: Mesh, inputs: list[HostArray]) -> Variants:
    features, labels, share, source, target, w1, w2, _ = inputs
    weights, nodes = _put(mesh, EVERYWHERE, w1, w2), _put(mesh, ROWS, features, labels, share)
    edges = _put(mesh, ROWS, source, target)
    dealt = _put(mesh, ROWS, *_deal_by_target(source, target, len(share), mesh.size))
    mapped = jax.shard_map(mesh=mesh, in_specs=ROWS, out_specs=ROWS)
    for name, spread, ends in (
        ("jit", _spread_plainly, edges),
        ("shard_map", mapped(_spread_to_all), edges),
        ("presorted", mapped(_spread_to_own), dealt),
    ):
        yield name, partial(jax.jit(partial(_step, spread)), weights, nodes, ends)


def _centroids(mesh: Mesh, inputs: list[HostArray]) -> Variants:
    def mean(points: Array, cells: Array) -> list[Array]:
        return [_take(points, cells).mean(axis=1)]

    def by_corner(points: Array, cells: Array) -> list[Array]:
        whole = lax.all_gather(points, AXIS, tiled=True)
        a, b, c = (_take(whole, cells[:, corner]) for corner in range(3))
        return [(a + b + c) / 3]

    mapped = jax.shard_map(by_corner, mesh=mesh, in_specs=ROWS, out_specs=ROWS)
    for name, function in (("jit", mean), ("shard_map", mapped)):
        compiled = jax.jit(function, out_shardings=NamedSharding(mesh, ROWS))
        yield name, partial(compiled, *_put(mesh, ROWS, *inputs))


def _experts(mesh: Mesh, inputs: list[HostArray]) -> Variants:
    seats, rows = seats_for(len(inputs[0])), NamedSharding(mesh, ROWS)

    def layer(x: Array, router: Array, w1: Array, w2: Array, *, is_mapped: bool) -> Array:
        best, expert = lax.top_k(x @ router, CHOICES)
        so_far = jax.nn.one_hot(expert, EXPERTS, dtype=jnp.int32).sum(1).cumsum(0)
        if is_mapped:
            earlier = jnp.arange(mesh.size)[:, None] < lax.axis_index(AXIS)
            so_far += (lax.all_gather(so_far[-1], AXIS) * earlier).sum(0)
        seat = jnp.take_along_axis(so_far, expert, 1) - 1
        seated = (
            jnp.zeros((EXPERTS, seats, x.shape[1])).at[expert, seat].add(x[:, None], mode="drop")
        )
        if is_mapped:
            answers = jax.nn.relu(lax.psum_scatter(seated, AXIS, tiled=True) @ w1) @ w2
            answers = lax.all_gather(answers, AXIS, tiled=True)
        else:
            answers = jax.nn.relu(lax.with_sharding_constraint(seated, rows) @ w1) @ w2
        returned = answers.at[expert, seat].get(mode="fill", fill_value=0)
        return (returned * jax.nn.softmax(best)[..., None]).sum(1)

    def step(function: Callable[..., Array], *arguments: Array) -> list[Array]:
        y, pull_back = jax.vjp(function, *arguments[:-1])
        return [y, *pull_back(arguments[-1])]

    specs = ROWS, EVERYWHERE, ROWS, ROWS
    given = [_put(mesh, spec, each)[0] for spec, each in zip((*specs, ROWS), inputs, strict=True)]
    mapped = jax.shard_map(
        partial(layer, is_mapped=True), mesh=mesh, in_specs=specs, out_specs=ROWS
    )
    for name, function in (("jit", partial(layer, is_mapped=False)), ("shard_map", mapped)):
        yield name, partial(jax.jit(partial(step, function)), *given)


def _index_op(name: str, mesh: Mesh, inputs: list[HostArray]) -> Variants:
    op = INDEX_OPS[name]

    def on_arrays(table: Array, *rest: Array) -> list[Array]:
        indices, updates = rest[: op.indices], rest[op.indices :]
        key = (*indices, jnp.arange(table.shape[1])) if op.is_along else indices
        method = getattr(table.at[key], {"": "get", "sum": "add"}.get(op.combiner, op.combiner))
        return [method(*updates, mode="promise_in_bounds", wrap_negative_indices=False)]

    # A donated table is used up, so each call goes on with the result of the one before.
    donated = (0,) * bool(op.combiner)
    compiled = jax.jit(on_arrays, out_shardings=NamedSharding(mesh, ROWS), donate_argnums=donated)
    given = _put(mesh, ROWS, *inputs)

    def call() -> list[Array]:
        results: list[Array] = compiled(*given)
        given[: len(donated)] = results[: len(donated)]
        return results

    yield "jit", call


def _load(folder: Path, kind: str) -> list[HostArray]:
    arrays = [np.load(path) for path in sorted(folder.glob(f"{kind}*.npy"))]
    return [array.astype(np.int32) if array.dtype.kind == "i" else array for array in arrays]


def _wait_for(call: Callable[[], list[Array]]) -> list[Array]:
    return [result.block_until_ready() for result in call()]


def main() -> None:
    folder, model, calls = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    models: dict[str, Callable[[Mesh, list[HostArray]], Variants]] = {
        "network": _network,
        "centroids": _centroids,
        "experts": _experts,
    }
    models |= {name: partial(_index_op, name) for name in INDEX_OPS}
    variants = models[model if model in models else model.partition(",")[0]]
    for name, call in variants(Mesh(np.array(jax.devices()), (AXIS,)), _load(folder, "input")):
        for got, wanted in zip(_wait_for(call), _load(folder, "result"), strict=True):
            require_close(f"JAX's {name}", np.array(got), wanted)
        seconds = timeit.repeat(partial(_wait_for, call), number=1, repeat=calls)
        print(name, 1e6 * statistics.median(seconds))


if __name__ == "__main__":
    main()
