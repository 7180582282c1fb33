"""The ops among the rest of autograd."""

import pytest
import shardroute.torch as sr
import torch
from layouts import Blocks, On, compare, numbers, rank, ranks
from torch.autograd import forward_ad
from torch.distributed.tensor import Replicate, Shard
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode


def permuting(ours, theirs, layout=None):
    layout, rows = layout or Blocks([4] * ranks()), 4 * ranks()
    compare(ours, theirs, [(numbers(rows, 3), layout), (torch.randperm(rows), layout)], layout)


def small_lookup():
    table = torch.ones(2, requires_grad=True)
    return table, sr.getitem(table, torch.arange(2 * ranks())).sum()


def test_several_calls_of_one_plan_keep_their_own_routes():
    def twice(lookup):
        return lambda t, i: lookup(lookup(t, i) * 2, (i + 5) % (4 * ranks()))

    permuting(twice(sr.getitem), twice(lambda t, i: t[i]))


def test_the_backward_uses_the_forwards_route_and_not_the_index():
    def ours(table, index):
        rows = sr.getitem(table, index)
        index.fill_(999)
        return rows

    permuting(ours, lambda t, i: t[i])


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    def block(table, index):
        return sr.getitem(table, index).square()

    permuting(
        lambda t, i: checkpoint(block, t, i, use_reentrant=reentrant), lambda t, i: t[i].square()
    )


def test_dtensors_that_other_collectives_are_still_filling(mesh):
    def ours(table, index):
        columns = table.redistribute(placements=[Replicate()], async_op=True)
        rows = sr.getitem(columns, index).redistribute(placements=[Shard(1)], async_op=True)
        return rows.redistribute(placements=[Shard(0)])

    permuting(ours, lambda t, i: t[i], On(mesh, Shard(0)))


def test_a_gradient_that_lies_otherwise_than_the_result(mesh):
    table = On(mesh, Shard(0)).cut(numbers(5)).requires_grad_()
    sr.getitem(table, On(mesh, Shard(0)).cut(torch.tensor([4, 4, 0, 1]))).sum().backward()
    assert table.grad.full_tensor().tolist() == [1, 1, 0, 0, 2]


def test_a_gradient_of_zeros_that_have_no_memory():
    table = torch.ones(2, requires_grad=True)
    sr.getitem(table, torch.tensor([1])).sgn().sum().backward()
    assert table.grad.tolist() == [0, 0]


def test_a_second_backward_needs_retain_graph():
    table, loss = small_lookup()
    loss.backward(retain_graph=True)
    loss.backward()
    assert table.grad.tolist() == [2 * ranks()] * 2
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()


@pytest.mark.parametrize("kind", ["local", "dtensor", "planned"])
def test_second_derivatives(mesh, kind):
    def force(getitem, index_add):
        def of(table, index):
            index = sr.plan(index) if kind == "planned" and getitem is sr.getitem else index
            energy = index_add(table.detach(), 0, index, getitem(table, index).square()).square()
            return torch.autograd.grad(energy, table, torch.ones_like(energy), create_graph=True)[0]

        return of

    layout = On(mesh, Shard(0)) if kind == "dtensor" else Blocks([4] * ranks())
    rows = 4 * ranks()
    compare(
        force(sr.getitem, sr.index_add),
        force(lambda t, i: t[i], torch.index_add),
        [(numbers(rows, 3), layout), (torch.randint(rows, (rows,)), layout)],
        layout,
    )


def test_derivatives_that_do_not_exist_are_refused():
    table = torch.ones(2, 1, requires_grad=True)
    loss = sr.embedding_bag(torch.tensor([[0, 1]]), table, mode="max").sum()
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(loss, table, create_graph=True)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward-mode"):
        sr.getitem(forward_ad.make_dual(torch.ones(2), torch.ones(2)), torch.tensor([0]))
    with pytest.raises(NotImplementedError, match="no rule for vmap"):
        torch.vmap(sr.getitem, (None, 0))(torch.ones(2), torch.tensor([[0], [1]]))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_gradient_where_none_is_recorded(mode):
    with mode():
        loss = small_lookup()[1]
    assert (loss.item(), loss.requires_grad) == (2 * ranks(), False)


def test_a_tracer_sees_the_call():
    graph = make_fx(lambda t, i: sr.getitem(t, i))(torch.zeros(1), torch.tensor([0]))
    assert graph(torch.tensor([7.0]), torch.tensor([ranks() - 1])).tolist() == [7]


@pytest.mark.parametrize("ids", [[1], [1, 0]])
def test_a_checkpoint_may_repeat_a_call_outside_the_mode_that_saw_it(ids):
    table = torch.ones(4, requires_grad=True)
    with FlopCounterMode(display=False):
        other = sr.getitem(table, torch.tensor([3]))
        look = lambda table: sr.getitem(table, torch.tensor(ids)).square()  # noqa: E731
        rows = checkpoint(look, table, use_reentrant=False)
    rows.sum().backward()
    assert table.grad.nonzero().flatten().tolist() == (sorted(ids) if rank() == 0 else [])
    assert other.requires_grad
