"""The steps that owners take, by every way in which a gradient's rows can reach them."""

import copy

import pytest
import shardroute.torch as sr
import torch
from layouts import rank, ranks, whole_of
from torch import nn
from torch.distributed.tensor import init_device_mesh
from torch.testing import assert_close

OPTIONS = {
    "Adagrad": {"lr": 0.1, "initial_accumulator_value": 0.5, "maximize": 1},
    "SparseAdam": {"lr": 0.1, "eps": 0.01},
}


def compare(mesh, name, shape, mode=None, dtype=torch.float32, rows=(37, 5), hashed=False):
    """Each rank has ids of that shape. Narrow floats are compared with a step in f32."""
    kind, more = (nn.EmbeddingBag, {"mode": mode.split()[-1]}) if mode else (nn.Embedding, {})
    wide = torch.promote_types(dtype, torch.float32)
    plain = kind(*rows, padding_idx=1, sparse=True, **more).to(dtype).to(wide)
    ours = sr.nn.shard_embeddings(copy.deepcopy(plain).to(dtype), mesh, hashed=hashed)
    both = [
        getattr(package, name)(model.parameters(), **OPTIONS[name])
        for package, model in ((torch.optim, plain), (sr.optim, ours))
    ]
    for _ in range(2):
        ids, factors = (
            torch.randint(rows[0], (ranks(), *shape)),
            torch.randint(4, (ranks(), *shape)),
        )
        cotangents = torch.randint(-2, 3, (ranks(), *shape[: 1 if mode else None], rows[1]))
        for model, shares in ((plain, range(ranks())), (ours, [rank()])):
            model.zero_grad()
            for share in shares:
                weights = [None, factors[share].to(model.weight.dtype)] * (mode == "weighted sum")
                found = model(ids[share], *weights)
                found.backward(cotangents[share].to(found.dtype) / len(shares))
        for each in both:
            each.step()
    close = {} if dtype == wide else {"rtol": 0.03, "atol": 0.03}
    states = [each.state_dict()["state"][0] for each in both]
    for key, wanted in states[0].items():
        assert_close(whole_of(states[1][key]), wanted, check_dtype=False, **close)
    assert_close(whole_of(ours.state_dict()["weight"]).to(wide), plain.weight.detach(), **close)


@pytest.fixture(params=["one node", "two nodes", "no shared memory"])
def way(request, configure, monkeypatch):
    if request.param == "two nodes":
        monkeypatch.setenv("SHARDROUTE_NODE", f"node-{rank() // 2}")
    configure(share_memory=request.param != "no shared memory")


def test_each_way(mesh, way):
    compare(mesh, "Adagrad", (50,))
    compare(mesh, "SparseAdam", (50,), hashed=True)
    # Long bags are pooled by the owners, and short ones by those who ask.
    compare(mesh, "SparseAdam", (3, 30), "weighted sum")
    compare(mesh, "Adagrad", (32, 1), "mean", rows=(3000, 64), hashed=True)


def test_a_mesh_of_two_axes(device):
    grid = init_device_mesh(device, (1, ranks()) if ranks() % 2 else (2, ranks() // 2))
    compare(grid, "Adagrad", (3, 7))
    compare(grid, "SparseAdam", (3, 7), "sum")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_types(mesh, dtype):
    compare(mesh, "Adagrad", (4, 8), "sum", dtype)
    compare(mesh, "SparseAdam", (32, 1), "mean", dtype, rows=(3000, 8))


@pytest.mark.parametrize("rows", [(2, 3), (9, 1), (9, 1030)])
def test_ranks_without_rows_and_any_width(mesh, rows):
    compare(mesh, "Adagrad", (6,), rows=rows)
    compare(mesh, "SparseAdam", (2, 3), "sum", rows=rows)


def stepped(mesh, name):
    table = sr.nn.Embedding(1000, 64, sparse=True, mesh=mesh)
    optimizer = getattr(sr.optim, name)(table.parameters(), lr=0.1)
    table(torch.randperm(1000)[:64]).sum().backward()
    return table, optimizer


@pytest.mark.parametrize("name", OPTIONS)
def test_a_step_sends_what_a_sum_does(mesh, name):
    def traffic_of(name):
        torch.manual_seed(0)
        (_, optimizer), before = stepped(mesh, name), sr.traffic()
        optimizer.step()
        return sr.traffic().bytes_sent - before.bytes_sent

    assert traffic_of(name) == traffic_of("SGD")


def test_state_that_does_not_fit_on_one_rank_changes_nothing(mesh):
    table, optimizer = stepped(mesh, "Adagrad")
    before, state = table.weight.full_tensor().clone(), optimizer.state[table.weight]
    if rank() == 0:
        state["sum"] = state["sum"].double()
    with pytest.raises(ValueError, match=r"'sum' is torch\.float64 .*, but must be torch\.float32"):
        optimizer.step()
    assert optimizer.state[table.weight]["step"] == 0
    assert torch.equal(table.weight.full_tensor(), before)


def test_ranks_must_step_with_the_same_options(mesh):
    if ranks() == 1:
        pytest.skip("needs a peer")
    optimizer = stepped(mesh, "SparseAdam")[1]
    optimizer.param_groups[0]["lr"] = 0.5 if rank() == 0 else 0.25
    with pytest.raises(ValueError, match=r"rank 0 steps with lr=0\.5, .* rank 1 with lr=0\.25"):
        optimizer.step()


def test_a_step_that_is_compiled_or_has_lost_its_state(mesh):
    table, optimizer = stepped(mesh, "SparseAdam")
    before = table.weight.full_tensor().clone()
    optimizer.state.clear()
    with sr.intercept():
        torch.compile(optimizer.step, backend="aot_eager")()
    assert (table.weight.full_tensor() < before).any(1).sum() == 64


def test_a_copy_of_an_optimizer_steps(mesh):
    table, optimizer = copy.deepcopy(stepped(mesh, "Adagrad"))
    before = table.weight.full_tensor().clone()
    table(torch.tensor([rank()])).sum().backward()
    optimizer.step()
    assert (table.weight.full_tensor() < before)[: ranks()].all()
