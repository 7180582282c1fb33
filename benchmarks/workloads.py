"""The tables and indices that the benchmark uses. `shrink` divides their sizes, for a quick run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    rows: int
    width: int
    index: Array
    timed_calls: int
    invariant: bool = False

    def describe(self) -> str:
        shape = " x ".join(f"{extent:,}" for extent in self.index.shape)
        kind = "an invariant index" if self.invariant else "an index"
        return f"a table of {self.rows:,} x {self.width:,} and {kind} of {shape}"


def _uniform(rows: int, width: int, count: int, timed_calls: int) -> Workload:
    return Workload(rows, width, np.random.default_rng(0).integers(rows, size=count), timed_calls)


def _zipf(rows: int, width: int, count: int, *, scattered: bool) -> Workload:
    """The popular rows are the first ones, unless they are scattered as hashed ids would be."""
    rng = np.random.default_rng(0)
    popularity = 1 / np.arange(1, rows + 1) ** 1.05
    index = rng.choice(rows, count, p=popularity / popularity.sum())
    return Workload(rows, width, rng.permutation(rows)[index] if scattered else index, 9)


def _grid(side: int, shrink: int) -> Workload:
    """Two triangles for each square of a grid of points."""
    side //= round(shrink**0.5)
    point = np.arange(side * side).reshape(side, side)
    a, b, c, d = point[:-1, :-1], point[:-1, 1:], point[1:, :-1], point[1:, 1:]
    triangles = np.stack([a, b, c, b, d, c], axis=-1).reshape(-1, 3)
    return Workload(side * side, 3, triangles, 15, invariant=True)


# Leading extents must be even, also when shrunk, since JAX has no uneven shards.
QUICK_SHRINK = 25
ON_TWO_RANKS: dict[str, Callable[[int], Workload]] = {
    "wide": lambda shrink: _uniform(1024 // shrink * 2, 1024, 1024 // shrink * 2, 60),
    "uniform": lambda shrink: _uniform(10**6 // shrink, 128, 2**17 // shrink, 9),
    "skewed": lambda shrink: _zipf(10**6 // shrink, 128, 2**17 // shrink, scattered=False),
    "mesh": lambda shrink: _grid(700, shrink),
    "latency": lambda shrink: _uniform(10**5 // shrink, 64, 512, 300),
}

# Small enough for one machine to hold what `padded` and `all_gather` need on 64 ranks.
ON_MANY_RANKS: dict[str, Callable[[int], Workload]] = {
    "mesh": lambda shrink: _grid(300, shrink),
    "skewed": lambda shrink: _zipf(200_000 // shrink, 64, 2**16 // shrink, scattered=True),
}


def tiny() -> Workload:
    """So small that a call is all overhead."""
    return _uniform(64, 8, 16, 2000)


def grown(more_rows: int, more_requests: int, shrink: int) -> Workload:
    """At 1 and 1, the table (64 MB) and the result (38 MB) each exceed a cache of 32 MB."""
    rows, count = 500_000 // shrink * more_rows, 300_000 // shrink * more_requests
    # Where only the table grows, the same requests are spread over it. Drawing new ones would give
    # fewer repeats, and so more work for a reason other than the table's size.
    spread = max(1, more_rows // more_requests)
    ids = np.random.default_rng(0).integers(rows // spread, size=count)
    return Workload(rows, 32, ids * spread + ids % spread, 5)
