"""A numbering of a mesh under which few requests are remote."""

import operator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shardroute._errors import UnavailableError
from shardroute.torch._values import of_index


class LocalityOrder(NamedTuple):
    points: Tensor
    """The old number of each new point, so the new table is `table[points]`."""
    cells: Tensor
    """The old number of each new cell."""
    index: Tensor  # type: ignore[assignment]
    """The cells in their new order, with the new numbers of their points."""


def locality_order(index: Tensor, rows: int, ranks: int) -> LocalityOrder:
    """Renumbers the points and cells of a mesh, for so many ranks that cut both into even blocks.

    `index` is a whole tensor, with a row of points for each cell or edge. The table has `rows`
    points. METIS does the partitioning, so this needs `pymetis`. Not collective, and repeatable.
    """
    try:
        import pymetis
    except ImportError as error:
        raise UnavailableError(
            "locality_order needs METIS: pip install 'shardroute[metis]'"
        ) from error
    rows, ranks = operator.index(rows), operator.index(ranks)
    if of_index(index, "the index").is_dtensor or index.ndim != 2:
        raise ValueError(
            f"the index is a {type(index).__name__} of {list(index.shape)}, "
            "but must be a plain tensor of [cells, points of a cell]"
        )
    if ranks < 1 or rows < 0:
        raise ValueError(f"got {rows} rows and {ranks} ranks, but needs at least 0 and 1")
    cells = index.cpu().long()
    if (bad := cells[(cells < 0) | (cells >= rows)]).numel():
        raise IndexError(f"position {int(bad[0])} is out of range for extent {rows}")

    parts = torch.zeros(rows, dtype=torch.int64, device="cpu")
    if 1 < ranks <= rows and cells.numel():
        graph = pymetis.CSRAdjacency(*_neighbours(cells, rows))
        found = pymetis.part_graph(ranks, graph, options=pymetis.Options(seed=0, ufactor=1))
        parts = torch.from_numpy(np.asarray(found.vertex_part, np.int64))
    points = parts.argsort(stable=True)
    renumbered = points.argsort()[cells]
    # A cell goes where most of its points have gone.
    homes = renumbered.median(1).values if cells.numel() else parts.new_zeros(len(cells))
    order = homes.argsort(stable=True)
    return LocalityOrder(
        points.to(index.device), order.to(index.device), renumbered[order].to(index)
    )


def _neighbours(cells: Tensor, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """For each point, those next to it in some cell, as starts into one list."""
    ends = torch.stack([cells, cells.roll(1, 1)]).flatten(1)
    ends = torch.cat([ends, ends.flip(0)], 1)
    pairs = (ends[0] * rows + ends[1])[ends[0] != ends[1]].unique()
    starts = torch.searchsorted(pairs, torch.arange(rows + 1, device="cpu") * rows)
    return starts.numpy(), (pairs % rows).numpy()
