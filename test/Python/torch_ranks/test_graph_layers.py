"""PyTorch Geometric's layers, unchanged, on nodes and edges that are cut."""

import copy

import pytest
import shardroute.torch as sr
import torch
from layouts import Assembly, On, whole_of
from torch.distributed.tensor import Shard, distribute_module
from torch.distributed.tensor.experimental import implicit_replication
from torch.testing import assert_close

with pytest.MonkeyPatch.context() as patch:
    # Its import calls this for a pooling layer, but new versions of PyTorch no longer have it.
    patch.setattr(torch.jit, "script", lambda given: given, raising=False)
    geometric = pytest.importorskip("torch_geometric.nn")

NODES, EDGES = 200, 700
LAYERS = {
    "GCN": lambda: geometric.GCNConv(4, 3),
    "SAGE mean": lambda: geometric.SAGEConv(4, 3),
    "SAGE max": lambda: geometric.SAGEConv(4, 3, aggr="max"),
    "GAT": lambda: geometric.GATConv(4, 3, heads=2),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_a_layer_trains_with_no_all_gather(mesh, make):
    plain, nodes, edges = make(), torch.randn(NODES, 4), torch.randint(NODES, (2, EDGES))
    layer = distribute_module(copy.deepcopy(plain), mesh)
    cut = On(mesh, Shard(0)).cut(nodes).requires_grad_(), On(mesh, Shard(1)).cut(edges)
    wanted = plain(nodes.requires_grad_(), edges)
    wanted.square().sum().backward()
    with sr.intercept(), implicit_replication(), Assembly() as assembly:
        found = layer(*cut)
        found.square().sum().backward()
    assert assembly.most < NODES // mesh.size() // 2
    assert_close(found.full_tensor(), wanted)
    for ours, theirs in zip(
        [cut[0], *layer.parameters()], [nodes, *plain.parameters()], strict=True
    ):
        assert_close(whole_of(ours.grad), theirs.grad, rtol=1e-4, atol=1e-4)
