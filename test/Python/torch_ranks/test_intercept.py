"""The switch that routes PyTorch's own spellings through us."""

import pytest
import shardroute.torch as sr
import torch
from layouts import On, compare, numbers
from torch.distributed.tensor import Replicate, Shard

SPELLINGS = {
    "brackets": lambda t, i: t[i],
    "tuple": lambda t, i: t[(i,)],
    "function": lambda t, i: torch.index_select(t, 0, i),
    "method": lambda t, i: t.index_select(0, i),
    "keywords": lambda t, i: torch.index_select(index=i, dim=-2, input=t),
}


def is_ours(result):
    return result.grad_fn.name() == "ShardRouteBackward"


@pytest.fixture
def table(mesh):
    return On(mesh, Shard(0)).cut(numbers(6, 3)).requires_grad_()


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_lookups_are_ours(mesh, spelling):
    def ours(table, index):
        result = spelling(table, index)
        assert is_ours(result)
        return result

    rows = On(mesh, Shard(0))
    with sr.intercept():
        compare(ours, spelling, [(numbers(10, 3), rows), (torch.randint(10, (7,)), rows)], rows)


def test_a_planned_index_and_a_local_one(table):
    index = torch.tensor([5, 0])
    with sr.intercept():
        torch.testing.assert_close(table[index], table.full_tensor()[index])
        torch.testing.assert_close(table[sr.plan(index)], table.full_tensor()[index])


def test_other_keys_stay_pytorchs(mesh, table):
    index = On(mesh, Replicate()).cut(torch.tensor([2, 0]))
    with sr.intercept():
        for key in (1, slice(1, 4), (slice(None), index), (index, index), None, ...):
            found = table[key]
            assert found is table or not is_ours(found)
        assert torch.equal(table[:, index].full_tensor(), table.full_tensor()[:, [2, 0]])
        assert not is_ours(torch.ones(3, requires_grad=True)[torch.tensor([1])])


def test_it_is_off_unless_asked_for(mesh, table):
    index = On(mesh, Replicate()).cut(torch.tensor([2, 0]))
    assert not is_ours(table[index])
    sr.intercept()
    with sr.intercept(False):
        assert not is_ours(table[index])
    assert is_ours(table[index])
    sr.intercept(False)
    assert not is_ours(table[index])
