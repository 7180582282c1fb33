"""The same functions on each type of element, since signs and widths are easily lost."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agreement import ALL, agree, floats, integers, placed
from jax import lax

KINDS = "bool", "int8", "uint8", "uint16", "uint32", "bfloat16"


def elements(kind, shape, *axes):
    """An unsigned integer often has its highest bit set."""
    numbers = np.asarray(integers(-100, 100, shape))
    return placed(numbers > 30 if kind == "bool" else numbers.astype(jnp.dtype(kind)), *axes)


@pytest.mark.parametrize("kind", KINDS)
def test_products(runner, kind):
    def products(x, w):
        wider = ["float32"] if kind == "bfloat16" else [None, "int32", "uint32", "float32"]
        dots = [
            (jnp.dot(x, w, **to), jnp.dot(x[0], w, **to), jnp.einsum("ij,ji->i", x[:4], w, **to))
            for to in ({"preferred_element_type": each} for each in wider)
        ]
        if kind == "bool":
            return dots
        image, taps = x[None, None], w[None, None, :3, :3]
        return dots, lax.conv(image, taps, (1, 1), "SAME", preferred_element_type=wider[-1])

    agree(runner, products, elements(kind, (8, 6), "x", "y"), elements(kind, (6, 4)), flags=())


@pytest.mark.parametrize("kind", KINDS)
def test_extremes_are_found_without_assembling(runner, kind):
    def extremes(x):
        return [f(x, dim) for f in (jnp.max, jnp.min, jnp.argmax, jnp.argmin) for dim in (0, None)]

    agree(runner, extremes, elements(kind, (16, 6), ALL))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_windows_and_orders(runner, kind):
    def orders(x):
        pooled = lax.reduce_window(x, np.zeros((), x.dtype), lax.max, (2, 2), (2, 1), "SAME")
        clipped = jnp.clip(x, x[0], x.max(0)), jnp.abs(x), jnp.sign(x), x.astype("f4") / 3
        return pooled, clipped, lax.cummax(x), jnp.sort(x), lax.top_k(x, 2), jnp.median(x, 0)

    agree(runner, orders, elements(kind, (8, 6), "x"), flags=())


def test_attention_in_bf16_and_algorithms(runner):
    def attend(q, x):
        q = q.astype("bfloat16")
        exact = x.astype("bfloat16").astype("f4")
        algorithms = "BF16_BF16_F32", "BF16_BF16_F32_X6", "F32_F32_F32"
        products = [lax.dot(exact, exact, precision=each) for each in algorithms]
        return jax.nn.dot_product_attention(q, q, q, is_causal=True), products

    agree(runner, attend, floats((2, 8, 4, 4), "x", None, "y"), floats((8, 8), "x"))


def test_reductions_of_nothing(runner):
    def reductions(x, n):
        none = x[:0]
        return none.sum(0), (none > 0).all(), none.T @ none, jnp.unique(n, size=5, fill_value=-1)

    agree(runner, reductions, floats((8, 4), "x"), integers(0, 4, (8,), "x"), flags=())
