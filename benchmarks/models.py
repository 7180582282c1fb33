"""Programs from examples/, with their inputs and the results that numpy gets from those."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from processes import BenchmarkError
from workloads import ON_TWO_RANKS, Array

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
FEATURES = 64
EXPERTS, CHOICES, HIDDEN = 8, 2, 96


@dataclass(frozen=True)
class Model:
    program: str
    flags: tuple[str, ...]
    inputs: list[Array]
    results: list[Array]
    timed_calls: int
    # Modules of peers/, whose names start with the package that they need.
    peers: tuple[str, ...] = ("jax_models",)


def require_close(who: str, got: Array, wanted: Array) -> None:
    """Sums in f32 may be taken in any order."""
    if got.shape != wanted.shape or not np.abs(got - wanted).max() <= 1e-4 * np.abs(wanted).max():
        raise BenchmarkError(f"a result of {who} differs from numpy's")


def _loss_and_gradients(
    features: Array, labels: Array, share: Array, source: Array, target: Array, w1: Array, w2: Array
) -> list[Array]:
    def spread(x: Array, start: Array, end: Array) -> Array:
        return x + np.stack([np.bincount(end, column[start], len(x)) for column in x.T], axis=1)

    factor = share.astype(np.float64)[:, None]
    hidden = np.maximum(spread(features.astype(np.float64) @ w1, source, target) * factor, 0)
    errors = spread(hidden @ w2, source, target) * factor - labels
    second = spread(2 / len(errors) * errors * factor, target, source)
    first = spread(second @ w2.T * (hidden > 0) * factor, target, source)
    return [np.asarray((errors**2).sum() / len(errors)), features.T @ first, hidden.T @ second]


def _graph_network(shrink: int) -> Model:
    """Edges join nodes at random, so no rank's are local, and no order helps the cache."""
    rng, nodes = np.random.default_rng(0), 100_000 // shrink
    source, target = rng.integers(nodes, size=(2, 10 * nodes))
    share = (1 / (1 + np.bincount(target, minlength=nodes))).astype(np.float32)
    features, labels = rng.standard_normal((2, nodes, FEATURES), np.float32)
    w1, w2 = rng.standard_normal((2, FEATURES, FEATURES), np.float32) / 2
    inputs = [features, labels, share, source, target, w1, w2]
    cotangent = np.ones((), np.float32)
    program = (EXAMPLES / "graph_network/network.mlir").read_text()
    return Model(program, ("--vjp",), [*inputs, cotangent], _loss_and_gradients(*inputs), 7)


def _centroids(shrink: int) -> Model:
    mesh = ON_TWO_RANKS["mesh"](shrink)
    points = np.random.default_rng(0).random((mesh.rows, 3), np.float32)
    program, flags = (
        (EXAMPLES / "mesh_geometry/geometry.mlir").read_text(),
        ("--entry", "centroids"),
    )
    return Model(program, flags, [points, mesh.index], [points[mesh.index].mean(axis=1)], 41)


def _convolution(shrink: int) -> Model:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, max(1024 // shrink, 1), 2 * 2048), np.float32)
    taps = rng.standard_normal((x.shape[1], 7), np.float32)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (6, 0)]), 7, 2)
    result = np.einsum("nclk,ck->ncl", windows, taps)
    program = (EXAMPLES / "causal_convolution/program.mlir").read_text()
    return Model(program, (), [x, taps], [result], 41, ("torch_halo",))


def seats_for(tokens: int) -> int:
    """A quarter more than an even share."""
    return tokens * CHOICES * 5 // (4 * EXPERTS)


def _layer_and_gradients(x: Array, router: Array, w1: Array, w2: Array, of_y: Array) -> list[Array]:
    scores = x @ router
    chosen = np.argsort(-scores, 1)[:, :CHOICES]
    gates = np.exp(np.take_along_axis(scores, chosen, 1).astype(np.float64))
    gates /= gates.sum(1, keepdims=True)
    y, of_x, of_w1, of_w2, of_gates = (np.zeros(each.shape) for each in (x, x, w1, w2, gates))
    for expert in range(EXPERTS):
        tokens, choices = (each[: seats_for(len(x))] for each in np.nonzero(chosen == expert))
        gate, hidden = gates[tokens, choices, None], np.maximum(x[tokens] @ w1[expert], 0)
        y[tokens] += gate * (hidden @ w2[expert])
        of_gates[tokens, choices] = (of_y[tokens] * (hidden @ w2[expert])).sum(1)
        of_hidden = gate * of_y[tokens] @ w2[expert].T * (hidden > 0)
        of_w1[expert], of_w2[expert] = x[tokens].T @ of_hidden, hidden.T @ (gate * of_y[tokens])
        of_x[tokens] += of_hidden @ w1[expert].T
    of_best, of_scores = of_gates - (gates * of_gates).sum(1, keepdims=True), np.zeros(scores.shape)
    np.put_along_axis(of_scores, chosen, gates * of_best, 1)
    return [y, of_x + of_scores @ router.T, x.T @ of_scores, of_w1, of_w2]


def _experts(most_tokens: int, shrink: int) -> Model:
    """The first products are exact and never tie, so that all contenders make the same choices."""
    rng, tokens = np.random.default_rng(0), max(most_tokens // shrink // 512, 1) * 512
    weights = (FEATURES, EXPERTS), (EXPERTS, FEATURES, HIDDEN), (EXPERTS, HIDDEN, FEATURES)
    inputs = [
        rng.integers(-4, 5, shape).astype(np.float32) / 8
        for shape in ((tokens, FEATURES), *weights, (tokens, FEATURES))
    ]
    x, router, w1, *_ = inputs
    x[:, 0], router[0], w1[:, 0] = 1, np.arange(EXPERTS) / 1024, 1 / 128
    program = (EXAMPLES / "mixture_of_experts/layer.mlir").read_text()
    sizes = {"512": tokens, "160": seats_for(tokens)}
    program = re.sub("512|160", lambda found: str(sizes[found[0]]), program)
    peers = "jax_models", "torch_experts"
    return Model(program, ("--vjp",), inputs, _layer_and_gradients(*inputs), 15, peers)


MODELS: dict[str, Callable[[int], Model]] = {
    "network": _graph_network,
    "centroids": _centroids,
    "convolution": _convolution,
    "experts": partial(_experts, 512),
    "experts, 32 x the tokens": partial(_experts, 16_384),
}
