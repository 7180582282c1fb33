"""Each private part of PyTorch that `shardroute.torch._internals` names still does what we need."""

import re
from pathlib import Path

import pytest
import torch
from shardroute.torch import _internals as internals
from torch.autograd import forward_ad
from torch.distributed.tensor.experimental import implicit_replication
from torch.utils.flop_counter import FlopCounterMode


@pytest.mark.parametrize(
    ("question", "context"),
    [
        (internals.is_in_forward_mode, forward_ad.dual_level),
        (internals.has_mode_or_tracer, lambda: FlopCounterMode(display=False)),
        (internals.has_saved_tensor_hooks, torch.autograd.graph.save_on_cpu),
        (internals.replicates_implicitly, implicit_replication),
    ],
)
def test_a_context_is_seen(question, context):
    with context():
        assert question()
    assert not question()


@pytest.mark.parametrize("retain", [False, True])
def test_a_backward_is_seen(retain):
    leaf, seen = torch.ones((), requires_grad=True), []
    leaf.register_hook(
        lambda _: seen.extend([internals.is_in_backward(), internals.retains_graph()])
    )
    (leaf * 2).backward(retain_graph=retain)
    assert (seen, internals.is_in_backward()) == ([True, retain], False)


def test_functorch_is_seen():
    assert torch.vmap(lambda x: x + internals.is_under_functorch())(torch.zeros(1)) == 1
    assert not internals.is_under_functorch()


def test_hooks_and_modes_can_be_switched():
    class Loud(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *arguments, **keywords):
            return "hooked"

    tensor = torch.ones(1).as_subclass(Loud)
    with internals.without_subclass_hooks():
        assert tensor.neg() == -1
        with internals.with_subclass_hooks():
            assert tensor.neg() == "hooked"
    with FlopCounterMode(display=False), internals.without_modes():
        assert not internals.has_mode_or_tracer()


def test_what_tensors_and_ops_say_of_themselves():
    tensor = torch.ones(2)
    tensor[1:].add_(1)
    assert internals.writes_to(tensor) == 1
    assert not internals.has_gradient_hook(tensor.requires_grad_(), print)
    tensor.register_post_accumulate_grad_hook(print)
    assert internals.has_gradient_hook(tensor, print)
    assert internals.writes_in_place(torch.ops.aten.add_.Tensor)
    assert not internals.writes_in_place(torch.ops.aten.add.Tensor)
    assert internals.contiguous_strides((2, 0, 3)) == (3, 3, 1)


def test_a_scalar_is_added_to_each_tensor_and_sparse_values_can_be_written():
    counts, sparse = [torch.tensor(1), torch.tensor(5)], torch.eye(2).to_sparse() * 1
    internals.add_to_each(counts, torch.tensor(2))
    internals.values_of(both := torch.cat([sparse, sparse])).zero_()
    assert counts == [3, 7] and not both.to_dense().any()


def test_unscaling_finds_infinities():
    gradient, found = torch.tensor([4.0, torch.inf]), torch.zeros(1)
    internals.unscale([gradient], found, torch.tensor([0.5]))
    assert (gradient[0], found) == (2, 1)


def test_no_other_module_names_a_private_one():
    others = [
        each for each in Path(internals.__file__).parent.rglob("*.py") if each.stem != "_internals"
    ]
    private = re.compile(r"(?<![.\w])torch(\.\w+)*\._[a-zA-Z]")
    assert not [
        each.name for each in others if private.search(re.sub(r'".*"', "", each.read_text()))
    ]
