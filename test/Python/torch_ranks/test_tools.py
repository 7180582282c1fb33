"""PyTorch's tools take a local tensor to be the same on all ranks. With ours, they must not."""

import copy
import importlib.util
import io
from contextlib import nullcontext
from functools import partial

import pytest
import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from layouts import Blocks, On, Zigzag, numbers, ragged, rank, ranks
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Shard
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

IDS = torch.tensor([5, 0, 3])
FULL = StateDictOptions(full_state_dict=True)


class Model(nn.Module):
    def __init__(self, weight, use=sr.getitem):
        super().__init__()
        self.weight, self.scale, self.use = nn.Parameter(weight), nn.Parameter(torch.ones(1)), use

    def forward(self, given):
        return self.use(self.weight, given) * self.scale


@pytest.fixture(params=["DDP", "fully_shard"])
def tool(request, mesh):
    return request.param, DDP if request.param == "DDP" else lambda m: fully_shard(m, mesh=mesh)


@pytest.mark.parametrize(
    "derive",
    [lambda t: t, torch.detach, torch.Tensor.double, lambda t: t.t().t() * 2],
    ids=["itself", "detached", "cast", "scaled"],
)
def test_a_block_that_a_wrapper_has_overwritten_is_refused(tool, derive):
    name, wrap = tool
    model = wrap(Model(numbers(3, 2), lambda table, ids: sr.getitem(derive(table), ids)))
    with pytest.raises(ValueError, match=f"own block, but {name} takes it"):
        model(IDS)


def test_a_block_from_distribute_is_refused_before_it_is_overwritten(tool):
    name, wrap = tool
    model = Model(sr.distribute(whole := numbers(9, 2)))
    with pytest.raises(ValueError, match=name):
        wrap(model)
    assert_close(sr.getitem(model.weight, IDS), whole[IDS])


def test_what_is_computed_from_a_ranks_own_data_is_a_true_block(tool):
    features, weight = numbers(3 * ranks(), 2), numbers(2, 2)
    model = tool[1](Model(weight, lambda weight, own: sr.getitem(own * weight[0], IDS)))
    assert_close(model(features.chunk(ranks())[rank()]), (features * weight[0])[IDS])


def test_each_ranks_own_slice_of_a_common_parameter_is_a_true_block():
    whole = numbers(3 * ranks(), 2)
    model = DDP(Model(whole, lambda table, ids: sr.getitem(table.chunk(ranks())[rank()], ids)))
    assert_close(model(IDS), whole[IDS])


def test_a_block_that_ddp_ignores_is_left_alone():
    model = Model(sr.distribute(whole := numbers(9, 2)))
    model._ddp_params_and_buffers_to_ignore = ["weight"]
    rows = DDP(model)(IDS)
    rows.sum().backward()
    assert_close(rows, whole[IDS])


def test_ddp_over_other_ranks_leaves_a_block_alone():
    alone, _ = dist.new_subgroups(1)
    model = DDP(Model(sr.distribute(whole := numbers(9, 2))), process_group=alone)
    assert_close(model(IDS), whole[IDS])


@pytest.mark.parametrize("form", ["itself", "derived", "recomputed"])
def test_a_common_filter_gets_the_mean_as_other_parameters_do(tool, form):
    def ours(weight, signal):
        def convolve(signal):
            return sr.causal_conv1d(
                signal, weight if form == "itself" else weight + 0, zigzag=False
            )

        again = form == "recomputed"
        return checkpoint(convolve, signal, use_reentrant=True) if again else convolve(signal)

    signal, weight = numbers(1, 1, 2 * ranks()), numbers(1, 1, 2)
    wanted = Model(weight.clone(), lambda w, x: F.conv1d(F.pad(x, (1, 0)), w))
    wanted(signal).mean().backward()
    model = Model(weight, ours)
    wrapped = tool[1](model)
    wrapped(signal.chunk(ranks(), 2)[rank()].requires_grad_()).mean().backward()
    for found, right in zip(model.parameters(), wanted.parameters(), strict=True):
        assert_close(getattr(found.grad, "full_tensor", found.grad.clone)(), right.grad)


@pytest.mark.parametrize("foreach", [None, True])
@pytest.mark.parametrize("order", [2, 1])
def test_clipping_takes_the_whole_norm(order, foreach):
    whole = numbers(9, 2)
    wanted, layout = Model(whole.clone(), lambda table, ids: table[ids]), Blocks(ragged(9))
    model = copy.deepcopy(Model(sr.distribute(whole, sizes=layout.sizes))).double().float()
    (ranks() * wanted(IDS).square().sum()).backward()
    model(IDS).square().sum().backward()
    model.scale.grad *= ranks()
    norms = [
        nn.utils.clip_grad_norm_(each.parameters(), 1, order, foreach=foreach)
        for each in (model, wanted)
    ]
    assert_close(*norms)
    layout.check(model.weight.grad, wanted.weight.grad)
    assert_close(torch.linalg.vector_norm(model.weight), layout.cut(whole).norm())


def test_clipping_by_the_largest_passes_over_an_empty_block():
    block = sr.distribute(torch.arange(4.0), sizes=[0] * (ranks() - 1) + [4]).requires_grad_()
    (gradient,) = torch.autograd.grad(sr.getitem(block, IDS[1:]).square().sum(), block)
    assert nn.utils.get_total_norm(gradient, "inf") == 6 * ranks()


def test_what_is_computed_element_by_element_is_a_block():
    block = sr.distribute(numbers(3 * ranks(), 3))
    same = [block**2, block.clamp(0, 1), block[:], copy.copy(block), *torch._foreach_neg([block])]
    assert {type(each) for each in same} == {type(block)}
    others = [block.t(), block.sum(0), torch.ones(3, 3).to(block)]
    assert {type(each) for each in others} == {torch.Tensor}


def test_a_parameter_whose_data_is_a_block_becomes_one_at_its_first_lookup():
    model = Model(torch.ones(1))
    model.weight.data = block = sr.distribute(numbers(9, 2))
    model(IDS).sum().backward()
    assert type(model.weight.grad) is type(block)
    assert isinstance(model.weight, nn.Parameter)


@pytest.mark.parametrize("how", [{"dim": 1}, {"zigzag": True}], ids=str)
def test_a_block_that_is_cut_otherwise_is_no_table(how):
    with pytest.raises(ValueError, match="but must be in blocks along dimension 0"):
        sr.getitem(sr.distribute(numbers(2 * ranks(), 2 * ranks()), **how), IDS)


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("FSDP", lambda m: FullyShardedDataParallel(m, device_id=torch.device("cpu"))),
        ("ZeroRedundancy", lambda m: ZeroRedundancyOptimizer(m.parameters(), torch.optim.SGD)),
        ("full_state_dict", lambda m: get_model_state_dict(m, options=FULL)),
    ],
)
def test_other_tools_refuse_a_block(name, use):
    with pytest.raises(ValueError, match=name):
        use(Model(sr.distribute(numbers(9, 2))))


def test_a_filter_outside_of_ddp_gets_the_sum_in_a_checkpoint():
    unrelated, weight = DDP(nn.Linear(1, 1)), nn.Parameter(torch.ones(1, 1, 1))
    convolve = partial(sr.causal_conv1d, weight=weight, zigzag=False)
    checkpoint(convolve, torch.ones(1, 1, 1, requires_grad=True), use_reentrant=True).backward()
    assert (weight.grad.item(), unrelated.module.weight.grad) == (ranks(), None)


def test_a_scaler_skips_a_step_on_all_ranks():
    block = sr.distribute(torch.ones(ranks())).requires_grad_()
    scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.SGD([block], 1)
    scaler.scale((block * (torch.inf if rank() == 1 else 1)).sum()).backward()
    scaler.step(optimizer)
    assert block.tolist() == [1]


@pytest.fixture
def folder(tmp_path):
    name = [tmp_path]
    dist.broadcast_object_list(name)
    yield name[0]
    dist.barrier()


@pytest.mark.parametrize("save", [dcp.save, lambda *a, **k: dcp.async_save(*a, **k).result()])
@pytest.mark.parametrize("cut", ["even", "ragged", "zigzag"])
def test_a_checkpoint_holds_the_whole_table_and_its_optimizers_state(mesh, folder, save, cut):
    how, layout = {
        "even": ({"dim": 0}, Blocks([3] * ranks())),
        "ragged": ({"dim": 1, "sizes": ragged(7)}, Blocks(ragged(7), 1)),
        "zigzag": ({"dim": 1, "zigzag": True}, Zigzag(1)),
    }[cut]
    whole = numbers(3 * ranks(), 7)
    model = Model(sr.distribute(whole, **how) * 1)
    optimizer = torch.optim.SGD([model.weight], lr=0, momentum=0.5)
    model.weight.square().sum().backward()
    optimizer.step()
    state = {
        "model": model.state_dict(),
        "momentum": optimizer.state[model.weight]["momentum_buffer"],
    }
    knows_blocks = importlib.util.find_spec("torch.distributed.checkpoint.protocol")
    with nullcontext() if knows_blocks else pytest.raises(BaseException, match="keep only one"):
        save(state, checkpoint_id=folder)
    if not knows_blocks:
        return

    loaded = Model(sr.distribute(0 * whole, **how))
    state = {"model": loaded.state_dict(), "momentum": On(mesh, Shard(0)).cut(0 * whole)}
    dcp.load(state, checkpoint_id=folder)
    layout.check(loaded.weight.detach(), whole)
    assert_close(state["momentum"].full_tensor(), 2 * whole)


def test_a_block_is_saved_as_a_plain_tensor():
    block, file = nn.Parameter(sr.distribute(numbers(9, 2))), io.BytesIO()
    torch.save([block, block.detach()], file)
    file.seek(0)
    assert b"shardroute" not in file.getvalue()
    parameter, tensor = torch.load(file)
    assert (type(parameter), type(tensor)) == (nn.Parameter, torch.Tensor)
    assert_close(tensor, block.detach())


@pytest.mark.parametrize("save", [dcp.save, lambda *a, **k: dcp.async_save(*a, **k).result()])
def test_a_checkpoint_refuses_a_hashed_table(folder, save):
    model = Model(sr.distribute(numbers(9, 2), hashed=True))
    with pytest.raises(BaseException, match="cannot describe a hashed one"):
        save(model.state_dict(), checkpoint_id=folder)
