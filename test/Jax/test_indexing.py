"""Gathers, scatters and slices, with positions on both sides of their range."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import ALL, agree, floats, integers, special
from jax import lax

CUBE = floats((8, 6, 4), ALL)
IDS = integers(-11, 11, (12,), ALL)
OTHERS = integers(-8, 8, (12,), "x")


def windows(x, i, j):
    return jax.vmap(lambda a, b: lax.dynamic_slice(x, (a, b, 1), (3, 2, 2)))(i, j)


READS = {
    "rows": lambda x, i, j: (x[i], x[i.reshape(4, 3)], x[i[0]], x[:, j], x[..., j]),
    "modes": lambda x, i, j: (
        jnp.take(x, i, 0),
        jnp.take(x, i, 0, mode="clip"),
        x.at[i].get(mode="fill", fill_value=7),
    ),
    "several indices": lambda x, i, j: (
        x[i, j],
        x[i, :, j],
        x[:, i[:, None], j],
        x[i, j, i],
        x[i, 1:4, 2],
    ),
    "along an axis": lambda x, i, j: (
        jnp.take_along_axis(x, j.reshape(1, 3, 4), 1),
        jnp.take_along_axis(x, jnp.tile(i, 2).reshape(1, 6, 4), 0),
        jnp.take_along_axis(x[:, :, 0], j[:8, None], 1, mode="clip"),
    ),
    "under vmap": lambda x, i, j: (
        jax.vmap(lambda rows, at: rows[at])(x, j[:8]),
        jax.vmap(lambda rows, at: rows[at, at[::-1]], (1, 0))(x, i.reshape(6, 2)),
        jax.vmap(lambda rows, at: lax.dynamic_slice_in_dim(rows, at, 2))(x, j[:8]),
    ),
    "windows": windows,
    "narrow and unsigned positions": lambda x, i, j: [
        x[i.astype(kind)] for kind in ("i1", "u1", "u4")
    ],
    "slices": lambda x, i, j: (
        lax.dynamic_slice(x, (i[0], j[1], 1), (3, 2, 2)),
        lax.dynamic_index_in_dim(x, i[3], 1),
        x[::-1, ::-2],
        jnp.roll(x, i[1], 0),
    ),
    "nothing": lambda x, i, j: (x[i[:0]], x.at[i[:0]].add(1)),
}

WRITES = {
    "combiners": lambda x, i, j: [
        getattr(x.at[i], name)(x[j] * 2) for name in ("add", "subtract", "max", "min", "set")
    ],
    "modes": lambda x, i, j: (x.at[i].add(1, mode="clip"), x.at[:, j].set(x[:, i], mode="drop")),
    "several indices": lambda x, i, j: (
        x.at[i, j].add(x[j, i]),
        x.at[i, :, j].max(0.1),
        x.at[i, 1:4].set(x[j, :3]),
    ),
    "under vmap": lambda x, i, j: (
        jax.vmap(lambda rows, at: rows.at[at].add(1))(x, j[:8]),
        jax.vmap(lambda rows, at: rows.at[at, at[::-1]].min(-0.2), (1, 0))(x, i.reshape(6, 2)),
        jax.vmap(lambda rows, at: lax.dynamic_update_slice_in_dim(rows, rows[:2], at, 0))(x, j[:8]),
    ),
    "boxes": lambda x, i, j: (
        x.at[1:-1, 2].set(3),
        x.at[2:5, :, 1:].multiply(x[:3, :, :3]),
        x.at[9].set(1),
        x.at[::2].add(1),
    ),
    "slices": lambda x, i, j: (
        lax.dynamic_update_slice(x, x[:3, :2, :2], (i[0], 1, j[1])),
        x.at[i[2]].set(5),
        x.at[i[5], j[0]].add(5),
    ),
    "unique products": lambda x, i, j: x.at[jnp.array([5, 0, 11])].multiply(3, unique_indices=True),
    "truths and unsigned integers": lambda x, i, j: (
        (x > 0).at[i].max(x[j] > 1),
        (x * 99).astype("i4").astype("u4").at[i].min(3_000_000),
    ),
    "counts": lambda x, i, j: (jnp.bincount(i, length=9), jnp.nonzero(i > 0, size=5)),
}


@pytest.mark.parametrize("name", READS)
def test_reads(runner, name):
    agree(runner, READS[name], CUBE, IDS, OTHERS, flags=())


@pytest.mark.parametrize("name", WRITES)
def test_writes(runner, name):
    agree(runner, WRITES[name], CUBE, IDS, OTHERS, flags=())


def test_gradients_of_windows_and_extremes(runner):
    def loss(x, i, j):
        return jnp.sin(windows(x, i, j)).sum() + x.at[i].max(x[j]).sum() + x.at[j].set(x[i]).var()

    agree(runner, jax.grad(loss), CUBE, IDS, OTHERS, flags=())


def same_bits(got, wanted, what):
    np.testing.assert_array_equal(got, wanted, what, strict=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[wanted == 0]), what)


@pytest.mark.parametrize("axes", [(ALL,), (None, ALL)])
def test_orders_with_ties_and_nans(runner, axes):
    def orders(x, keys):
        return (
            jnp.sort(x),
            jnp.argsort(x, descending=True),
            lax.sort((keys.astype("u1"), x > 0, x), num_keys=2),
            lax.top_k(x, 3),
            jnp.argmax(x, 1),
            jnp.argmin(keys, 1),
        )

    agree(
        runner, orders, special((12, 8), *axes), integers(-2, 2, (12, 8), *axes), compare=same_bits
    )


def test_cumulative_reductions(runner):
    def scans(x):
        reverse = lax.cumsum(x, 1, reverse=True), lax.cummin(x, 0, reverse=True)
        return jnp.cumsum(x, 0), jnp.cumprod(x, 1), lax.cumlogsumexp(x, 0), reverse

    agree(runner, scans, floats((12, 6), "x", "y"))


TABLE_BYTES = 4096 * 16 * 4
SPARSE = {
    "gather": lambda t, i: t[i],
    "scatter": lambda t, i: t.at[i].set(1).at[i + 1].max(t[i]),
    "gradient": jax.grad(lambda t, i: jnp.sin(t[i]).sum()),
    "top_k": lambda t, i: lax.top_k(t.T, 4),
    "cumsum": lambda t, i: jnp.cumsum(t, 0),
    "argmax": lambda t, i: jnp.argmax(t, 0),
    "update at a step": lambda t, i: lax.dynamic_update_slice(t, jnp.ones((2, 16)), (i[0], 0)),
}


@pytest.mark.parametrize("name", SPARSE)
def test_the_table_does_not_travel(runner, name):
    ranks = agree(runner, SPARSE[name], floats((4096, 16), ALL), integers(0, 4096, (32,), ALL))
    assert max(rank["bytes_sent"] for rank in ranks) < TABLE_BYTES / 32


def test_a_sort_sends_each_element_a_few_times(runner):
    ranks = agree(runner, lambda t: jnp.sort(t, 0), floats((4096, 16), ALL))
    assert max(rank["bytes_sent"] for rank in ranks) < TABLE_BYTES


def test_a_batch_of_graphs_reads_and_writes_whole_rows(runner):
    def messages(nodes, sources, targets):
        sent = nodes[sources]
        return sent, nodes.at[targets].add(sent), nodes.at[targets].max(sent, mode="drop")

    edges = integers(-10, 10, (4, 24), "x"), integers(-12, 14, (4, 24), "x")
    agree(runner, jax.vmap(messages), floats((4, 10, 3, 4), "x", None, None, "y"), *edges)


def test_each_sequence_writes_into_its_own_part_of_a_cache(runner):
    def append(cache, new, at):
        return jax.vmap(lambda c, n, i: lax.dynamic_update_slice(c, n, (0, i, 0)))(cache, new, at)

    cache, new = floats((4, 4, 64, 8), "x", "y"), floats((4, 4, 1, 8), "x", "y")
    ranks = agree(runner, append, cache, new, integers(0, 70, (4,), "x"))
    assert max(rank["bytes_sent"] for rank in ranks) < 64
