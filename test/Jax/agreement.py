"""Arguments on a mesh of 2 x 2, and the comparison with JAX on one device."""

import json
import zlib

import jax
import numpy as np
import shardroute.jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

MESH = jax.make_mesh((2, 2), ("x", "y"), axis_types=(AxisType.Auto,) * 2)
ALL = ("x", "y")


def sharding(*axes):
    return NamedSharding(MESH, PartitionSpec(*axes))


def placed(array, *axes):
    return jax.device_put(array, sharding(*axes))


def _random(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def floats(shape, *axes):
    return placed(_random(shape, axes).normal(0, 0.5, shape).astype(np.float32), *axes)


def integers(least, end, shape, *axes, dtype=np.int32):
    return placed(_random(end, shape, axes).integers(least, end, shape).astype(dtype), *axes)


def special(shape, *axes):
    """Many ties, both zeros, infinities and NaN."""
    values = [0.0, -0.0, 1, 1, -1, 2, 2, np.inf, -np.inf, -np.inf, np.nan]
    return placed(_random(shape, axes).choice(np.float32(values), shape), *axes)


def program_of(function, *arguments):
    return shardroute.jax.convert(jax.jit(function).lower(*arguments))


def assert_close(got, wanted, what):
    got = got.view(wanted.dtype) if got.dtype.kind == "V" else got
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), what
    if wanted.dtype.kind in "iub":
        return np.testing.assert_array_equal(got, wanted, what)
    share = 2e-2 if wanted.itemsize == 2 else 2e-4
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    np.testing.assert_allclose(got, wanted, rtol=share, atol=share * scale, err_msg=what)


def agree(
    runner,
    function,
    *arguments,
    flags=("--no-implicit-gather",),
    compare=assert_close,
    judge=jax.jit,
):
    """Returns what each rank has sent."""
    arrays = jax.tree.map(np.asarray, arguments)
    wanted = [*map(np.asarray, jax.tree.leaves(judge(function)(*arrays)))]
    inputs = [a.view("V2") if a.dtype.kind == "V" else a for a in jax.tree.leaves(arrays)]
    program = program_of(function, *arguments)
    runner.expect(program, inputs, wanted, 4, "--stats=stats.json", *flags, compare=compare)
    return json.loads((runner.folder / "stats.json").read_text())["ranks"]
