"""Programs from examples/, with their inputs and the results that numpy gets from those."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from processes import BenchmarkError
from workloads import ON_TWO_RANKS, Array

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
FEATURES = 64


@dataclass(frozen=True)
class Model:
    program: Path
    flags: tuple[str, ...]
    inputs: list[Array]
    results: list[Array]
    timed_calls: int
    # A module of peers/, whose name starts with the package that it needs.
    peer: str = "jax_models"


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
    program = EXAMPLES / "graph_network/network.mlir"
    return Model(program, ("--vjp",), [*inputs, cotangent], _loss_and_gradients(*inputs), 7)


def _centroids(shrink: int) -> Model:
    mesh = ON_TWO_RANKS["mesh"](shrink)
    points = np.random.default_rng(0).random((mesh.rows, 3), np.float32)
    program, flags = EXAMPLES / "mesh_geometry/geometry.mlir", ("--entry", "centroids")
    return Model(program, flags, [points, mesh.index], [points[mesh.index].mean(axis=1)], 41)


def _convolution(shrink: int) -> Model:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, max(1024 // shrink, 1), 2 * 2048), np.float32)
    taps = rng.standard_normal((x.shape[1], 7), np.float32)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (6, 0)]), 7, 2)
    result = np.einsum("nclk,ck->ncl", windows, taps)
    program = EXAMPLES / "causal_convolution/program.mlir"
    return Model(program, (), [x, taps], [result], 41, "torch_halo")


MODELS: dict[str, Callable[[int], Model]] = {
    "network": _graph_network,
    "centroids": _centroids,
    "convolution": _convolution,
}
