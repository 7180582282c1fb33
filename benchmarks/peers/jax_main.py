"""Times JAX on the CPU devices of one process, with positions in i32 as is its default."""

import statistics
import sys
import timeit
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from peers.job import Job

AXIS = "x"
ROWS = PartitionSpec(AXIS)

# Takes the table or the gradient, and the index.
Step = Callable[[Array, Array], Array]


def _plain(table_shape: tuple[int, ...]) -> dict[str, Step]:
    """Leaves the collectives to the partitioner."""

    def gather(table: Array, index: Array) -> Array:
        return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def adjoint(gradient: Array, index: Array) -> Array:
        zeros = jnp.zeros(table_shape, gradient.dtype)
        return zeros.at[index].add(gradient, mode="promise_in_bounds", wrap_negative_indices=False)

    return {"gather": gather, "adjoint": adjoint}


def _mapped(table_shape: tuple[int, ...], mesh: Mesh) -> dict[str, Step]:
    """Every device sees all requests, and those for other devices' rows fall outside its shard."""
    block = table_shape[0] // mesh.size

    def requests(index: Array) -> Array:
        return lax.all_gather(index, AXIS, tiled=True) - lax.axis_index(AXIS) * block

    def gather(shard: Array, index: Array) -> Array:
        rows = shard.at[requests(index)].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        return lax.psum_scatter(rows, AXIS, tiled=True)

    def adjoint(gradient: Array, index: Array) -> Array:
        rows = lax.all_gather(gradient, AXIS, tiled=True)
        zeros = jnp.zeros((block, *table_shape[1:]), gradient.dtype)
        return zeros.at[requests(index)].add(rows, mode="drop", wrap_negative_indices=False)

    mapped = jax.shard_map(mesh=mesh, in_specs=ROWS, out_specs=ROWS)
    return {"gather": mapped(gather), "adjoint": mapped(adjoint)}


def _median_seconds(job: Job, step: str, function: Step, values: Array, index: Array) -> float:
    def call() -> Array:
        return function(values, index).block_until_ready()

    wanted = job.tensor(step)
    if not all(np.array_equal(part.data, wanted[part.index]) for part in call().addressable_shards):
        sys.exit(f"JAX's {step} differs from numpy's")
    calls = job.calls_at(timeit.timeit(call, number=1))
    return statistics.median(timeit.repeat(call, number=1, repeat=calls))


def main() -> None:
    job = Job.from_arguments()
    mesh = Mesh(np.array(jax.devices()), (AXIS,))
    sharding = NamedSharding(mesh, ROWS)
    shape = job.tensor("table").shape
    index = jax.device_put(job.tensor("index").astype(np.int32), sharding)
    variants = {"plain": _plain(shape), "shard_map": _mapped(shape, mesh)}
    for step, operand in (("gather", "table"), ("adjoint", "gradient")):
        # The copy keeps JAX from using the mapped file in place, which is on small pages.
        values = jax.device_put(np.array(job.tensor(operand)), sharding)
        for variant, steps in variants.items():
            if job.wants(step, "jax", variant):
                function = jax.jit(steps[step], out_shardings=sharding)
                print(
                    step, "jax", variant, 1e6 * _median_seconds(job, step, function, values, index)
                )


if __name__ == "__main__":
    main()
