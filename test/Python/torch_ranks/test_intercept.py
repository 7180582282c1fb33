"""The switch that routes PyTorch's own spellings through us."""

import pytest
import shardroute.torch as sr
import torch
import torch.nn.functional as F
from layouts import Blocks, On, compare, numbers, rank, ranks
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.experimental import implicit_replication
from torch.utils.checkpoint import checkpoint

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


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_a_planned_index(mesh, table, spelling):
    index = torch.tensor([5, 0])
    with sr.intercept():
        rows = spelling(table, sr.plan(On(mesh, Shard(0)).cut(index)))
    torch.testing.assert_close(rows.full_tensor(), table.full_tensor()[index])


def test_an_index_may_be_implicitly_replicated(table):
    with sr.intercept(), implicit_replication():
        rows = table[torch.tensor([5, 0])]
    assert is_ours(rows)
    assert torch.equal(rows.full_tensor(), table.full_tensor()[[5, 0]])


@pytest.mark.parametrize("spelling", [SPELLINGS["brackets"], SPELLINGS["function"]])
def test_a_checkpoint_repeats_our_lookup(mesh, spelling):
    def ours(table, index):
        rows = checkpoint(lambda t: spelling(t, index).square(), table, use_reentrant=False)
        torch.autograd.grad(rows.sum(), table, retain_graph=True)
        return rows

    rows = On(mesh, Shard(0))
    arguments = [(numbers(10, 3), rows), (torch.randint(10, (7,)), rows)]
    with sr.intercept():
        compare(ours, lambda t, i: t[i].square(), arguments, rows)


def test_other_subclasses_keep_their_say(table):
    class Other:
        @classmethod
        def __torch_function__(cls, *arguments, **keywords):
            return "mine"

    with sr.intercept():
        assert torch.add(table, Other()) == "mine"


def test_views_that_touch_no_cut_stay_pytorchs(table):
    with sr.intercept():
        for key in ((slice(None), 1), None, ...):
            assert table[key].to_local().untyped_storage() is table.to_local().untyped_storage()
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


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_a_local_index_holds_this_ranks_own_positions(mesh, spelling):
    own = Blocks([1] * ranks())
    arguments = [(numbers(10, 3), On(mesh, Shard(0))), (torch.randperm(10)[: ranks()], own)]
    with sr.intercept():
        compare(spelling, spelling, arguments, own)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda t, i: t[i, :],
        lambda t, i: t[i[0], :],
        lambda t, i: t.index_select(0, i[0]),
        lambda t, i: F.embedding(i, t),
        lambda t, i: torch.ops.aten.index_select.default(t, 0, i),
    ],
)
def test_other_spellings_take_a_ranks_own_position_too(table, spelling):
    own = torch.tensor([rank()])
    with sr.intercept():
        rows = spelling(table, own)
    assert torch.equal(rows, spelling(table.full_tensor(), own))


def test_a_lookup_that_needs_no_peer_waits_for_none(mesh):
    whole, ids, copies = numbers(6, 3), torch.tensor([5, 0, 2]), On(mesh, Replicate())
    table, columns = copies.cut(whole).requires_grad_(), On(mesh, Shard(1)).cut(whole)
    if rank() > 0:
        return
    with sr.intercept():
        rows = table[copies.cut(ids)]
        rows.sum().backward()
        copies.check(rows.detach(), whole[ids])
        assert table.grad.to_local().sum() == 9
        assert torch.equal(table.detach()[ids], whole[ids])
        On(mesh, Shard(1)).check(columns[copies.cut(ids)], whole[ids])
        with pytest.raises(IndexError, match="position 50"):
            table[copies.cut(ids * 10)]
    copies.check(sr.embedding_bag(copies.cut(ids[None]), table.detach()), whole[ids].mean(0)[None])
