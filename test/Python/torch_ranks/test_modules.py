"""`sr.nn` and `sr.optim`, beside PyTorch's own on one process that has the whole batch."""

import copy
import weakref

import pytest
import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from layouts import On, rank, ranks, whole_of
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_state_dict,
    set_model_state_dict,
    set_state_dict,
)
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close

ROWS, WIDTH = 23, 4


class Model(nn.Module):
    def __init__(self, sparse=True):
        super().__init__()
        self.words = nn.Embedding(ROWS, WIDTH, padding_idx=2, sparse=sparse)
        self.bags = nn.EmbeddingBag(ROWS, WIDTH, sparse=sparse)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, ids, lengths):
        """So that the mean over the ranks is the loss of the whole batch."""
        rows = torch.cat([self.words(ids), self.bags(ids, lengths.cumsum(0) - lengths)])
        return self.head(rows).square().sum() / 8


def batches():
    """The whole one, and this rank's. Sizes differ between ranks and steps, and one is empty."""
    lengths = [
        torch.randint(4, (0 if n == 1 else int(torch.randint(1, 9, ())),)) for n in range(ranks())
    ]
    ids = [torch.randint(ROWS, (int(each.sum()),)) for each in lengths]
    return (torch.cat(ids), torch.cat(lengths)), (ids[rank()], lengths[rank()])


def pair(mesh, hashed=False, sparse=True):
    plain = Model(sparse)
    return plain, sr.nn.shard_embeddings(copy.deepcopy(plain), mesh, hashed=hashed)


def optimizers(name, plain, ours, **options):
    theirs = getattr(torch.optim, name)([plain.words.weight, plain.bags.weight], lr=0.1, **options)
    return theirs, getattr(sr.optim, name)(sr.nn.tables(ours), lr=0.1, **options)


def backward(plain, ours):
    whole, own = batches()
    (plain(*whole) / ranks()).backward()
    ours(*own).backward()


def train(plain, ours, both, steps=2):
    for _ in range(steps):
        plain.zero_grad(), ours.zero_grad()
        backward(plain, ours)
        for each in both:
            each.step()


def assert_same_weights(plain, ours):
    assert_close(
        {key: whole_of(each) for key, each in ours.state_dict().items()}, plain.state_dict()
    )


@pytest.mark.parametrize("hashed", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
        ("SparseAdam", {}),
    ],
)
def test_sparse_steps_under_ddp(mesh, name, options, hashed):
    plain, ours = pair(mesh, hashed)
    both, wrapped = optimizers(name, plain, ours, **options), DDP(ours)
    train(plain, wrapped, both)
    # Accumulated.
    backward(plain, wrapped)
    for each in both:
        each.step()
    assert_same_weights(plain, ours)
    assert_close(ours.head.weight.grad, plain.head.weight.grad)


@pytest.mark.parametrize("hashed", [False, True])
def test_dense_gradients_take_any_optimizer(mesh, hashed):
    plain, ours = pair(mesh, hashed, sparse=False)
    train(
        plain,
        DDP(ours),
        [torch.optim.Adam(each.parameters(), 0.1, foreach=False) for each in (plain, ours)],
    )
    assert_same_weights(plain, ours)


def test_beside_fully_shard(mesh):
    plain, ours = pair(mesh)
    fully_shard(ours, mesh=mesh, ignored_params=set(sr.nn.tables(ours)))
    train(
        plain,
        ours,
        [torch.optim.SGD(plain.parameters(), 0.1), sr.optim.SGD(ours.parameters(), 0.1)],
    )
    assert_same_weights(plain, ours)


@pytest.mark.parametrize("sparse", [False, True])
def test_clipping_takes_the_norm_of_all(mesh, sparse):
    plain, ours = pair(mesh, sparse=sparse)
    backward(plain, DDP(ours))
    for each in plain.parameters():
        each.grad = each.grad.to_dense()
    norms = [nn.utils.clip_grad_norm_(each.parameters(), 0.01) for each in (ours, plain)]
    assert_close(*norms)
    assert_close(ours.bags.weight.grad.full_tensor(), plain.bags.weight.grad)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_scaler_skips_on_all_ranks(mesh, sparse):
    table = sr.nn.Embedding(ROWS, WIDTH, sparse=sparse, mesh=mesh)
    optimizer, scaler = sr.optim.SGD(table.parameters(), 1), torch.GradScaler(mesh.device_type)
    wanted = table.weight.detach().full_tensor().clone()
    wanted[0] -= 1
    for factor in (torch.inf if rank() == 0 else 1, 1):
        optimizer.zero_grad()
        scaler.scale(table(torch.tensor([0])).sum() * factor).backward()
        scaler.step(optimizer), scaler.update()
    assert_close(table.weight.full_tensor(), wanted)
    assert scaler.get_scale() == 2**15


@pytest.mark.parametrize(
    ("name", "hashed"), [("Adagrad", False), ("Adagrad", True), ("SparseAdam", True)]
)
def test_a_checkpoint_loads_under_another_placement_and_into_the_plain_module(
    mesh, tmp_path, name, hashed
):
    def state_of(model, optimizer):
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))

    dist.broadcast_object_list(paths := [tmp_path])
    plain, ours = pair(mesh, hashed)
    theirs, optimizer = optimizers(name, plain, ours)
    train(plain, ours, [theirs, optimizer])
    dcp.save(state_of(ours, optimizer), checkpoint_id=paths[0])

    fresh, other = pair(mesh, not hashed)
    dcp.load({"model": fresh.state_dict()}, checkpoint_id=paths[0], no_dist=True)
    assert_close(fresh.state_dict(), plain.state_dict())
    optimizer = optimizers(name, fresh, other)[1]
    dcp.load(state := state_of(other, optimizer), checkpoint_id=paths[0])
    set_state_dict(
        other, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    train(plain, other, [theirs, optimizer])
    assert_same_weights(plain, other)


@pytest.mark.parametrize("hashed", [False, True])
def test_a_table_from_the_meta_device(mesh, hashed):
    with torch.device("meta"):
        ours = sr.nn.shard_embeddings(Model(), mesh, hashed=hashed)
    assert ours.words.weight.is_meta
    ours.to_empty(device=mesh.device_type).words.reset_parameters()
    rows = ours.words(torch.arange(ROWS))
    assert not rows[2].any() and len(rows[:, 0].unique()) == ROWS
    ours.load_state_dict((plain := Model()).state_dict())
    assert_same_weights(plain, ours)


def test_ids_in_a_dtensor_give_the_gradient_of_the_whole(mesh):
    (plain, ours), ids, cut = pair(mesh), torch.randint(ROWS, (7, 3)), On(mesh, Shard(0))
    for name in ("words", "bags"):
        wanted, found = getattr(plain, name)(ids), getattr(ours, name)(cut.cut(ids))
        cut.check(found, wanted.detach())
        wanted.square().sum().backward(), found.square().sum().backward()
        assert_close(
            getattr(ours, name).weight.grad.full_tensor(),
            getattr(plain, name).weight.grad.to_dense(),
        )


def test_a_step_sends_only_the_rows_that_were_asked_for(mesh):
    table = sr.nn.Embedding(100_000, 64, sparse=True, mesh=mesh)
    optimizer, before = sr.optim.Adagrad(table.parameters()), sr.traffic()
    table(torch.randint(100_000, (16,)) + 0 * rank()).sum().backward()
    optimizer.step()
    assert 0 < sr.traffic().bytes_sent - before.bytes_sent < 16 * 64 * 4 * 6 * ranks()


def test_a_bad_id_leaves_all_as_it_was(mesh):
    plain, ours = pair(mesh)
    both = optimizers("Adagrad", plain, ours)
    train(plain, ours, both, 1)
    with pytest.raises(IndexError, match=f"position {ROWS} is out of range"):
        ours(torch.tensor([ROWS if rank() == 0 else 0]), torch.tensor([1]))
        sr.check()
    train(plain, ours, both, 1)
    assert_same_weights(plain, ours)


def test_options_that_are_not_served_are_named(mesh):
    with pytest.raises(NotImplementedError, match="max_norm"):
        sr.nn.shard_embeddings(nn.Sequential(nn.Embedding(4, 4, max_norm=1)), mesh)
    plain, ours = pair(mesh)
    backward(plain, ours)
    with pytest.raises(NotImplementedError, match=r"momentum=0\.9"):
        sr.optim.SGD(ours.parameters(), 0.1, momentum=0.9).step()
    assert_same_weights(plain, ours)


@pytest.mark.parametrize("name", ["SGD", "Adagrad"])
def test_each_ranks_loss_may_use_other_tables(mesh, name):
    (plain, ours), ids = pair(mesh), torch.randint(ROWS, (ranks(), 1, 3))
    for model, shares in ((plain, range(ranks())), (ours, [rank()])):
        both = [(model.words(ids[share]), model.bags(ids[share])) for share in shares]
        losses = [rows[share % 2].sum() for share, rows in zip(shares, both, strict=True)]
        (sum(losses) / len(shares)).backward()
    for each in optimizers(name, plain, ours):
        each.step()
    assert_same_weights(plain, ours)


@pytest.mark.parametrize("hashed", [False, True])
def test_a_module_moves_to_where_it_is(mesh, hashed):
    whole = torch.randn(12, WIDTH)
    table = sr.nn.Embedding.from_pretrained(whole, freeze=False, mesh=mesh, hashed=hashed)
    weight = table.weight
    assert table.to(mesh.device_type).float().weight is weight
    assert_close(table(torch.arange(12)), whole)


def test_a_sparse_gradient_moves_with_its_module(mesh):
    plain, ours = pair(mesh)
    backward(plain, ours)
    found = ours.double().bags.weight.grad.full_tensor()
    assert_close(found, plain.bags.weight.grad.to_dense().double(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("hashed", [False, True])
def test_a_new_weight_must_lie_as_the_old_one(mesh, hashed):
    whole = torch.randn(12, WIDTH)
    table, other = (
        sr.nn.Embedding.from_pretrained(whole, mesh=mesh, hashed=each)
        for each in (hashed, not hashed)
    )
    for weight in (nn.Parameter(whole), other.weight):
        with pytest.raises(ValueError, match=r"the new weight is a .*, but must be a DTensor"):
            table.weight = weight
    table.weight = nn.Parameter(table.weight.detach() * 2)
    assert_close(table(torch.arange(12)), whole * 2)


def test_a_hashed_weight_does_not_pass_for_its_table(mesh):
    whole = torch.randn(12, WIDTH)
    table = sr.nn.Embedding.from_pretrained(whole, freeze=False, mesh=mesh, hashed=True)
    table = copy.deepcopy(table).double()
    from_first = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    for use in (
        lambda: table.weight.data[0].zero_(),
        lambda: table.weight.mT,
        lambda: nn.init.xavier_uniform_(table.weight),
        lambda: set_model_state_dict(table, {"weight": whole.double()}, options=from_first),
    ):
        with pytest.raises(NotImplementedError, match="its rows are not in order"):
            use()
    assert_close(table(torch.arange(12)), whole.double())


@pytest.mark.parametrize("hashed", [False, True])
def test_data_can_be_assigned(mesh, hashed):
    table, whole = sr.nn.Embedding(ROWS, WIDTH, mesh=mesh, hashed=hashed), torch.randn(ROWS, WIDTH)
    table.weight.data = whole
    table.weight.data = table.weight.data * 2
    assert_close(table(torch.arange(ROWS)), whole * 2)
    with pytest.raises(ValueError, match=r"gets torch.float32 \[3, 4\], but must get .*\[23, 4\]"):
        table.weight.data = whole[:3]


def test_reductions_of_a_hashed_weight_are_those_of_its_table(mesh):
    plain, ours = pair(mesh, hashed=True, sparse=False)

    def penalties(weight):
        return [(weight + 1).square().mean(), weight.abs().min(), weight.exp().sum(0).sum()]

    found, wanted = penalties(ours.bags.weight), penalties(plain.bags.weight)
    assert_close([each.full_tensor() for each in found], wanted)
    found[0].backward(), wanted[0].backward()
    for model in (plain, ours):
        torch.optim.SGD([model.bags.weight], lr=1, foreach=False).step()
    assert_same_weights(plain, ours)


def test_a_write_into_an_old_copy_of_a_hashed_table_is_refused(mesh):
    table = sr.nn.Embedding(ROWS, WIDTH, mesh=mesh, hashed=True)
    state = table.state_dict()
    state["weight"].fill_(1)
    assert table(torch.arange(ROWS)).eq(1).all()
    state.pop("weight").fill_(2)
    with pytest.raises(RuntimeError, match="written after the table's next use"):
        table(torch.arange(ROWS))

    memory = weakref.ref(table.state_dict()["weight"].to_local().untyped_storage())
    assert table(torch.arange(ROWS)).eq(1).all() and memory() is None
