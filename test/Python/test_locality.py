"""`locality_order`, which needs no job."""

import pytest
import shardroute.torch as sr
import torch

pytest.importorskip("pymetis")


def shuffled_quads(side):
    generator = torch.Generator().manual_seed(0)
    points = torch.randperm(side * side, generator=generator).view(side, side)
    corners = points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]
    cells = torch.stack(corners, -1).view(-1, 4)
    return cells[torch.randperm(len(cells), generator=generator)]


def remote_rows(cells, rows, ranks):
    owners = [(own.unique() // -(-rows // ranks)) != n for n, own in enumerate(cells.chunk(ranks))]
    return sum(int(each.sum()) for each in owners)


def test_it_is_the_same_mesh_with_few_remote_rows():
    cells, table = shuffled_quads(60).int(), torch.arange(3600) * 7
    order = sr.locality_order(cells, 3600, 4)
    assert order.index.dtype == torch.int32
    assert torch.equal(table[order.points][order.index], table[cells][order.cells])
    assert remote_rows(order.index, 3600, 4) < remote_rows(cells, 3600, 4) / 20
    assert all(map(torch.equal, order, sr.locality_order(cells, 3600, 4)))


@pytest.mark.parametrize(("cells", "rows", "ranks"), [(0, 5, 2), (0, 0, 2), (3, 2, 9), (3, 9, 1)])
def test_odd_meshes_get_a_permutation(cells, rows, ranks):
    order = sr.locality_order(torch.ones(cells, 3, dtype=torch.int64), rows, ranks)
    assert (sorted(order.points), sorted(order.cells)) == ([*range(rows)], [*range(cells)])


def test_a_bad_point_is_named():
    with pytest.raises(IndexError, match="position 9 is out of range for extent 9"):
        sr.locality_order(torch.tensor([[0, 9]]), 9, 2)
