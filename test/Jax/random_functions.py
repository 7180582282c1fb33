"""Seeded JAX functions of a few steps, on arguments with random shardings.

Floats are small whole numbers, so sums are exact and both sides order them alike.
"""

import jax
import jax.numpy as jnp
import numpy as np
from agreement import MESH, placed, sharding
from jax import lax
from jax.sharding import PartitionSpec as P

EXTENTS = 2, 3, 4, 4, 6, 8, 8, 12


def axes_for(rng, shape):
    """Each mesh axis cuts a dimension that it divides, or none."""
    axes, left = [() for _ in shape], list(shape)
    for name in rng.permutation(["x", "y"]):
        dim = rng.integers(len(shape) + 1) if rng.random() < 0.3 else rng.integers(len(shape) or 1)
        if dim < len(shape) and left[dim] % 2 == 0:
            axes[dim] += (str(name),)
            left[dim] //= 2
    return axes


class Steps:
    """Each public method takes a tensor of at least one dimension, and gives another."""

    def __init__(self, rng, fresh):
        self._rng, self._fresh = rng, fresh

    def _pick(self, *choices):
        return choices[self._rng.integers(len(choices))]

    def _dim(self, x):
        return int(self._rng.integers(x.ndim))

    def _floats(self, *shape):
        return self._fresh(self._rng.integers(-3, 4, shape).astype(np.float32))

    def _ids(self, extent, *shape):
        return self._fresh(self._rng.integers(-extent - 1, extent + 2, shape).astype(np.int32))

    def _entries(self, x):
        return [self._pick(*EXTENTS) for _ in range(self._pick(0, 1, 1, 2) if x.ndim < 4 else 1)]

    def _key(self, x):
        dims = {self._dim(x) for _ in range(self._pick(1, 1, 2))}
        shape = self._entries(x)
        return tuple(
            self._ids(n, *shape) if d in dims else slice(None) for d, n in enumerate(x.shape)
        )

    def elementwise(self, x):
        other = self._floats(*x.shape[self._dim(x) :])
        return self._pick(jnp.add, jnp.multiply, jnp.maximum, lambda a, b: jnp.where(b > 0, a, b))(
            x, other
        )

    def product(self, x):
        return jnp.tensordot(
            x, self._floats(x.shape[(dim := self._dim(x))], self._pick(*EXTENTS)), (dim, 0)
        )

    def reduction(self, x):
        reduce = self._pick(jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.argmin)
        return x - reduce(x, self._dim(x), keepdims=True)

    def transpose(self, x):
        return x.transpose(self._rng.permutation(x.ndim))

    def reshape(self, x):
        first = self._pick(*(n for n in (1, 2, 3, 4, 6, 8) if x.size % n == 0))
        second = self._pick(*(n for n in (1, 2, 3, 4) if x.size // first % n == 0))
        return x.reshape(self._pick((first, -1), (first, second, -1), (-1, x.shape[-1])))

    def rearrange(self, x):
        dim = self._dim(x)
        return self._pick(
            lambda: jnp.flip(x, dim),
            lambda: jnp.roll(x, self._pick(1, -2), dim),
            lambda: lax.slice_in_dim(x, x.shape[dim] // 3, None, self._pick(1, 2), dim),
            lambda: jnp.concatenate([x, self._floats(*x.shape)], dim),
            lambda: jnp.pad(x, [(1, 2) if d == dim else (0, 0) for d in range(x.ndim)]),
            lambda: jnp.repeat(x, 2, dim),
        )()

    def gather(self, x):
        return x.at[self._key(x)].get(mode=self._pick("clip", "fill"), fill_value=2)

    def scatter(self, x):
        key = self._key(x)
        update = getattr(x.at[key], self._pick("add", "set", "max", "min"))
        return update(
            self._floats(*jax.eval_shape(lambda: x[key]).shape), mode=self._pick("drop", "clip")
        )

    def along(self, x):
        dim = self._dim(x)
        ids = self._ids(x.shape[dim], *x.shape[:dim], self._pick(1, 2, 4), *x.shape[dim + 1 :])
        if self._pick(True, False):
            return jnp.take_along_axis(x, ids, dim, mode="clip")
        return jnp.put_along_axis(x, ids, self._floats(*ids.shape), dim, inplace=False, mode="drop")

    def dynamic_slice(self, x):
        starts = [self._pick(self._ids(n), 0) for n in x.shape]
        sizes = [self._pick(n, n // 2 + 1) for n in x.shape]
        if self._pick(True, False):
            return lax.dynamic_slice(x, starts, sizes)
        return lax.dynamic_update_slice(x, self._floats(*sizes), starts)

    def line(self, x):
        dim = self._dim(x)
        return self._pick(
            lambda: lax.cumsum(x, dim, reverse=self._pick(True, False)),
            lambda: lax.cummax(x, dim),
            lambda: jnp.sort(x, dim),
            lambda: x + jnp.argsort(x, dim),
            lambda: sum(lax.top_k(x + (x == 0), min(2, x.shape[-1]))),
        )()

    def scan(self, x):
        def step(carry, row):
            return jnp.maximum(carry, row) - jnp.flip(carry), carry + row

        last, all = lax.scan(step, x, self._floats(3, *x.shape), reverse=self._pick(True, False))
        return last + all[1]

    def cond(self, x):
        return lax.cond(self._ids(2) > 0, lambda: x * 2, jax.checkpoint(lambda: jnp.flip(x) * x))

    def constraint(self, x):
        return lax.with_sharding_constraint(x, sharding(*axes_for(self._rng, x.shape)))

    def shard_map(self, x):
        spec, axis = P(*axes_for(self._rng, x.shape)), self._pick("x", "y", ("y", "x"))
        everywhere = tuple(name for names in spec for name in np.atleast_1d(names or []).tolist())
        if len(everywhere) < 2:
            axis = everywhere
        collective = self._pick(lax.psum, lambda part, axis: lax.all_gather(part, axis)[-1])
        if not axis:
            return x
        return jax.shard_map(
            lambda part: part - collective(part, axis), mesh=MESH, in_specs=spec, out_specs=spec
        )(x)


NAMES = [name for name in vars(Steps) if not name.startswith("_")]


def random_function(seed):
    """The function, its arguments, and the names of its steps."""
    rng, arrays = np.random.default_rng(seed), []
    names = [str(each) for each in rng.choice(NAMES, rng.integers(2, 7))]
    has_gradient = rng.random() < 0.4

    def chain(fresh):
        own = np.random.default_rng([seed, 1])
        steps = Steps(own, fresh)
        x = steps._floats(*own.choice(EXTENTS, own.integers(1, 4)))
        for name in names:
            x = jnp.atleast_1d(getattr(steps, name)(x))
            # Keeps the numbers exact, and the tensors small.
            x = (x if x.size < 3000 else x.ravel()[:240].reshape(10, 24)) % 16 - 8
        return x

    def draw(array):
        arrays.append(array)
        return jnp.asarray(array)

    jax.eval_shape(lambda: chain(draw))

    def forward(*arguments):
        given = iter(arguments)
        return chain(lambda _: next(given))

    def with_gradients(*arguments):
        result, pull_back = jax.vjp(forward, *arguments)
        return result, [each for each in pull_back(result) if each.dtype == np.float32]

    arguments = [placed(array, *axes_for(rng, array.shape)) for array in arrays]
    return with_gradients if has_gradient else forward, arguments, names
