"""PhysicsNeMo's ShardTensor, with blocks of any sizes."""

import pytest
import shardroute.torch as sr
import torch
from layouts import Blocks, numbers, ragged
from torch.distributed.tensor import Shard
from torch.testing import assert_close

package = pytest.importorskip("physicsnemo.domain_parallel")
# Its import does so only if there is a GPU.
package.register_custom_ops()
ShardTensor = package.ShardTensor


def uneven(mesh, whole):
    sizes = [size + 1 for size in ragged(len(whole) - mesh.size())]
    own = Blocks(sizes).cut(whole.detach())
    return ShardTensor.from_local(own, mesh, (Shard(0),), "infer").requires_grad_(
        whole.requires_grad
    )


@pytest.mark.parametrize(
    "spelling",
    [
        lambda table, ids, rows: table[ids],
        lambda table, ids, rows: table.index_select(0, ids),
        lambda table, ids, rows: table.index_add(0, ids, rows),
        lambda table, ids, rows: table.cumsum(0),
    ],
)
def test_one_comes_back_and_so_does_its_gradient(mesh, spelling):
    wholes = numbers(19, 3).requires_grad_(), torch.randint(19, (11,)), numbers(11, 3)
    parts, wanted = [uneven(mesh, each) for each in wholes], spelling(*wholes)
    with sr.intercept():
        found = spelling(*parts)
    assert isinstance(found, ShardTensor)
    assert_close(found.to_local(), uneven(mesh, wanted).to_local())
    wanted.square().sum().backward(), found.to_local().square().sum().backward()
    assert_close(parts[0].grad.to_local(), uneven(mesh, wholes[0].grad).to_local())
