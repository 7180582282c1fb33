"""The ops under torch.compile(fullgraph=True), on two ranks."""

import gc
from contextlib import nullcontext

import pytest
import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch.nn.functional as F
from layouts import Blocks, Everywhere, On, Zigzag, compare, numbers, rank
from shardroute import Options
from shardroute.torch import _custom_ops
from test_spellings import check as check_spelling
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.graph import GraphLowering
from torch._inductor.ir import FallbackKernel, MultiOutput
from torch._inductor.utils import get_first_incompatible_cudagraph_node, is_cudagraph_unsafe_op
from torch.distributed.tensor import Shard
from torch.utils.checkpoint import checkpoint


def traced(function, backend="aot_eager", **keywords):
    """Tracing is the same for all backends, and inductor takes many seconds for each graph."""
    return torch.compile(function, fullgraph=True, backend=backend, **keywords)


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def lookup_arguments(table, index):
    return [(numbers(9, 3), table), (torch.randint(9, (7,)), index)]


def test_inductor_on_dtensors(mesh):
    def ours(table, index):
        rows = sr.getitem(table * 2, index)
        return sr.index_add(table, 0, index, rows + 1, options=Options(strategy="padded"))

    rows = On(mesh, Shard(0))
    compare(
        traced(ours, "inductor"),
        lambda t, i: t.index_add(0, i, t[i] * 2 + 1),
        lookup_arguments(rows, rows),
        rows,
    )


def test_inductor_keeps_a_call_that_one_rank_has_no_use_for():
    def ours(table, index):
        rows = sr.getitem(table, index)
        return rows if len(index) else table[:0] * 1 + rows.sum() * 0

    asks = Blocks([7, 0])
    compare(
        traced(ours, "inductor"), lambda t, i: t[i], lookup_arguments(Blocks([0, 9]), asks), asks
    )
    unused = traced(
        lambda t, i: sr.getitem(t, i) if rank() else (sr.getitem(t, i), t + 1)[1], "inductor"
    )
    assert unused(torch.tensor([5.0 + rank()]), torch.tensor([0])).tolist() == [6 - rank()]


def test_inductor_would_keep_both_ops_out_of_cuda_graphs(monkeypatch):
    """Asks what it would ask on a GPU under mode="reduce-overhead", of the graphs that it gets."""
    verdicts = []

    def judge(graph):
        ours = [op for op in graph.operations if isinstance(op, (FallbackKernel, MultiOutput))]
        verdicts.append(bool(ours) and all(map(is_cudagraph_unsafe_op, ours)))
        verdicts.append(get_first_incompatible_cudagraph_node(graph.module) is not None)
        return compile_to_module(graph)

    compile_to_module = GraphLowering.compile_to_module
    monkeypatch.setattr(GraphLowering, "compile_to_module", judge)
    table = numbers(4, 3).requires_grad_()
    with torch.compiler.config.patch(force_disable_caches=True):
        rows = traced(sr.getitem, "inductor")(table, torch.tensor([7, 0]))
        rows.backward(torch.ones_like(rows))
    assert verdicts == [True] * 4


def test_one_graph_serves_all_sizes():
    counter = CompileCounterWithBackend("aot_eager")
    ours = traced(
        lambda t, i: sr.index_select(t, 0, i, group=dist.group.WORLD), counter, dynamic=True
    )
    for counts in ([7, 2], [2, 7]):
        asks = Blocks(counts)
        arguments = [(numbers(9, 3), Blocks([5, 4])), (torch.randint(9, (9,)), asks)]
        compare(ours, lambda t, i: t[i], arguments, asks)
    assert counter.frame_count == 1


def test_dtensors_of_a_second_size(mesh):
    # In PyTorch 2.10, aot_eager miscounts the outputs of such a graph if it has ordered effects.
    ours, rows = traced(sr.getitem, "inductor"), On(mesh, Shard(0))
    for count in (7, 10, 13):
        arguments = [(numbers(9, 3), rows), (torch.randint(9, (count,)), rows)]
        compare(ours, lambda t, i: t[i], arguments, rows)


def test_one_graph_serves_all_planned_indices(mesh):
    counter, rows = CompileCounterWithBackend("aot_eager"), On(mesh, Shard(0))
    ours = traced(sr.getitem, counter)
    for index in torch.randint(9, (2, 6)):
        planned = sr.plan(rows.cut(index))
        table = [(numbers(9, 3), rows)]
        compare(lambda t, p=planned: ours(t, p), lambda t, i=index: t[i], table, rows)
    assert counter.frame_count == 1


def test_the_switch(mesh):
    rows = On(mesh, Shard(0))
    with sr.intercept():
        ours = traced(lambda t, i: t[i] + torch.index_select(t * 2, 0, i) - t.index_select(0, i))
        compare(ours, lambda t, i: t[i] * 2, lookup_arguments(rows, rows), rows)


def test_bags(mesh):
    ids, bags, table = Blocks([6, 6]), Blocks([2, 2]), (numbers(9, 3), On(mesh, Shard(0)))
    index = torch.randint(9, (12,))

    def ours(table, ids):
        flat = sr.embedding_bag(ids, table, torch.tensor([0, 3]), ignore=4)
        return flat + sr.embedding_bag(ids.view(2, 3), table, ignore=4)

    def theirs(table, ids):
        return 2 * F.embedding_bag(ids.view(4, 3), table, padding_idx=4)

    compare(traced(ours), theirs, [table, (index, ids)], bags)


def test_distribute_and_convolve():
    def ours(signal, weight):
        return sr.causal_conv1d(
            sr.distribute(signal, dim=2, zigzag=True), weight, zigzag=True, groups=2
        )

    compare(
        traced(ours),
        lambda x, w: F.conv1d(F.pad(x, (2, 0)), w, groups=2),
        [(numbers(1, 2, 9), OnTheFirst()), (numbers(2, 1, 3), Everywhere())],
        Zigzag(2),
    )


def test_distribute_to_a_dtensor(mesh):
    ours = traced(lambda whole: sr.distribute(whole, mesh, [Shard(1)]))
    compare(ours, lambda whole: whole * 1, [(numbers(2, 5), OnTheFirst())], On(mesh, Shard(1)))


class OnTheFirst(Everywhere):
    def cut(self, whole):
        return whole * (rank() == 0)


def test_the_jagged_exchange():
    def ours(weights):
        lengths, ids = torch.ones(2, 1, dtype=torch.int64), torch.arange(2)
        return sr.jagged_all_to_all(lengths, ids, [1, 1], weights=weights)[2][:2]

    halves = Blocks([2, 2])
    compare(traced(ours), lambda weights: weights[[0, 2, 1, 3]], [(numbers(4), halves)], halves)


def test_a_bad_position_and_what_a_graph_leaves_behind():
    ours, table = traced(sr.getitem), torch.ones(2, requires_grad=True)
    ours(table, torch.tensor([3])).sum().backward()
    ours(table, torch.tensor([3]))
    with pytest.raises(IndexError, match="position 4"):
        ours(table, torch.tensor([4 * rank()]))
    gc.collect()
    assert not _custom_ops._saved


def test_offsets_of_a_second_size():
    ours = traced(
        lambda offsets: sr.embedding_bag(torch.arange(4), torch.ones(2, 1), offsets, mode="sum")
    )
    for bags in (3, 4):
        assert ours(torch.arange(bags)).flatten().tolist() == [1] * (bags - 1) + [5 - bags]


def test_within_a_checkpoint():
    def ours(table, index):
        return checkpoint(lambda t: sr.getitem(t, index).square(), table, use_reentrant=False)

    asks = Blocks([3, 4])
    compare(traced(ours), lambda t, i: t[i].square(), lookup_arguments(Blocks([5, 4]), asks), asks)


def test_a_second_derivative_is_refused():
    table = torch.ones(2, requires_grad=True)
    loss = traced(lambda t: sr.getitem(t, torch.tensor([3])).square().sum())(table)
    with pytest.raises(RuntimeError, match=r"create_graph|double backward"):
        (loss + torch.autograd.grad(loss, table, create_graph=True)[0].sum()).backward()


def test_a_call_that_one_rank_cannot_trace_fails_on_both():
    ours, table = traced(sr.getitem), torch.tensor([5.0 + rank()])
    with pytest.raises(Exception, match=r"the index has torch\.float32"):
        ours(table, torch.zeros(1, dtype=torch.float32 if rank() else torch.int64))
    assert ours(table * 2, torch.tensor([1 - rank()])).tolist() == [12 - 2 * rank()]


@pytest.mark.parametrize("look", [lambda t, i: t[i], lambda t, i: torch.index_select(t, 0, i)])
def test_a_plan_is_traced_through_intercept(mesh, look):
    whole, ids, rows = numbers(10, 2), torch.tensor([9, 0, 4, 4]), On(mesh, Shard(0))
    compiled = torch.compile(look, fullgraph=True, backend="aot_eager")
    with sr.intercept():
        rows.check(compiled(rows.cut(whole), sr.plan(rows.cut(ids))), whole[ids])


def test_a_block_from_distribute_and_a_local_index_are_traced(mesh):
    whole, ids = numbers(10, 2), torch.tensor([9, rank()])
    block = torch.nn.Parameter(sr.distribute(whole))
    rows = torch.compile(lambda t, i: sr.getitem(t * 2, i), fullgraph=True)(block, ids)
    rows.sum().backward()
    assert torch.equal(rows, 2 * whole[ids])
    assert type(block.grad) is type(block)
    look = torch.compile(lambda t, i: t[i], fullgraph=True, backend="aot_eager")
    with sr.intercept():
        assert torch.equal(look(On(mesh, Shard(0)).cut(whole), ids), whole[ids])


def test_a_graph_refuses_a_block_that_ddp_has_overwritten():
    model = torch.nn.Embedding(3, 2)
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    with pytest.raises(ValueError, match="DDP takes it"):
        torch.compile(sr.getitem, backend="aot_eager")(wrapped.module.weight, torch.tensor([0]))


def test_a_hashed_table_is_traced_and_keeps_its_mark():
    whole, index = numbers(9, 2), torch.tensor([4, 7, 0])
    table = sr.distribute(whole, hashed=True)

    def look_up(table, hashed):
        return sr.getitem(table, index, hashed=hashed)

    compiled = torch.compile(look_up, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(table, True), whole[index])
    for wrong in ((table, False), (sr.distribute(whole), True)):
        with pytest.raises(Exception, match=r"was distributed .* but must be"):
            compiled(*wrong)
        sr.configure()


@pytest.mark.parametrize(
    "code",
    [
        "table[7:200:3]",
        "table[ids, columns]",
        'table.scatter_reduce(0, each, rows, "amax")',
        "table[distinct] *= rows",
        "table.index_add_(0, ids, rows, alpha=3)",
        "table.cumsum(axis=0)",
        "table[2:200][7:9].mul_(3)",
        "table[5][1] = 3",
        "view = table[0:4]; table[1] = 7; view[0] = 1",
    ],
)
def test_pytorchs_spellings(mesh, code):
    def wrap(function):
        return torch.compile(function, backend="aot_eager", fullgraph=True)

    check_spelling(mesh, code, wrap, watch=nullcontext)
