"""The tables and indices that the benchmarks use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    """All values are small whole numbers, so every order of summation gives the same result."""

    table: Array
    index: Array
    gradient: Array
    timed_calls: int

    def gathered(self) -> Array:
        return self.table[self.index]

    def summed(self) -> Array:
        sums = np.zeros_like(self.table)
        np.add.at(sums, self.index, self.gradient)
        return sums


def _workload(rows: int, width: int, index: Array, timed_calls: int) -> Workload:
    rng = np.random.default_rng(1)
    table, gradient = (
        rng.integers(-50, 50, shape, np.int8).astype(np.float32)
        for shape in ((rows, width), (*index.shape, width))
    )
    return Workload(table, index, gradient, timed_calls)


def _uniform(rows: int, count: int) -> Array:
    return np.random.default_rng(0).integers(rows, size=count)


def _zipf(rows: int, count: int, exponent: float) -> Array:
    popularity = 1 / np.arange(1, rows + 1) ** exponent
    return np.random.default_rng(0).choice(rows, count, p=popularity / popularity.sum())


def _grid_triangles(side: int) -> Array:
    """Two triangles for each square of a grid of side x side points."""
    point = np.arange(side * side).reshape(side, side)
    a, b, c, d = point[:-1, :-1], point[:-1, 1:], point[1:, :-1], point[1:, 1:]
    return np.stack([a, b, c, b, d, c], axis=-1).reshape(-1, 3)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "wide": lambda: _workload(2048, 1024, _uniform(2048, 2048), 60),
    "uniform": lambda: _workload(10**6, 128, _uniform(10**6, 2**17), 9),
    "skewed": lambda: _workload(10**6, 128, _zipf(10**6, 2**17, 1.05), 9),
    "mesh": lambda: _workload(700 * 700, 3, _grid_triangles(700), 15),
    "latency": lambda: _workload(10**5, 64, _uniform(10**5, 512), 300),
}
