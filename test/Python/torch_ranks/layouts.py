"""Ways to cut a tensor, and the comparison of an op on the parts with PyTorch on the whole."""

import shardroute.torch as sr
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, distribute_tensor
from torch.utils._python_dispatch import TorchDispatchMode


def rank():
    return dist.get_rank()


def ranks():
    return dist.get_world_size()


def numbers(*shape, dtype=torch.float32):
    """Small and whole, so that every order of summation gives the same."""
    return torch.randint(-8, 9, shape).to(dtype)


def ragged(total, count=None):
    """Uneven sizes, of which the second is 0 if there are more than two."""
    count = count or ranks()
    front = [0 if part == 1 else total // (count + 1) + part for part in range(count - 1)]
    return [*front, total - sum(front)]


class Blocks:
    """Each rank's local block of a dimension."""

    def __init__(self, sizes, dim=0, group=None):
        self.sizes, self.dim, self.group = sizes, dim, group

    def cut(self, whole):
        return whole.split(self.sizes, self.dim)[dist.get_rank(self.group)].clone()

    def check(self, part, whole):
        assert not isinstance(part, DTensor)
        torch.testing.assert_close(part, self.cut(whole))


class Zigzag(Blocks):
    def __init__(self, dim):
        self.dim = dim

    def cut(self, whole):
        size = -(-whole.shape[self.dim] // (2 * ranks()))
        positions = torch.arange(whole.shape[self.dim])
        own = (positions // size == rank()) | (positions // size == 2 * ranks() - 1 - rank())
        return whole.index_select(self.dim, positions[own])


class Hashed(Blocks):
    """Which positions those are is checked with the program's files."""

    def __init__(self, dim=0):
        self.dim = dim

    def cut(self, whole):
        own = sr.distribute(torch.arange(whole.shape[self.dim]), hashed=True)
        return whole.index_select(self.dim, torch.tensor(own.tolist(), dtype=torch.int64))


class Everywhere(Blocks):
    def __init__(self):
        pass

    def cut(self, whole):
        return whole.clone()


class On:
    """A DTensor."""

    def __init__(self, mesh, *placements):
        self.mesh, self.placements = mesh, placements

    def reduced(self):
        return tuple(Replicate() if isinstance(p, Partial) else p for p in self.placements)

    def cut(self, whole):
        tensor = distribute_tensor(whole, self.mesh, self.reduced(), src_data_rank=None)
        local = tensor.to_local()
        for axis, placement in enumerate(self.placements):
            if isinstance(placement, Partial):
                first = self.mesh.get_coordinate()[axis] == 0
                local = local - (self.mesh.size(axis) - 1) if first else torch.ones_like(local)
        return DTensor.from_local(
            local, self.mesh, self.placements, shape=whole.shape, stride=tensor.stride()
        )

    def check(self, part, whole):
        assert (part.shape, part.placements) == (whole.shape, self.reduced())
        expected = On(self.mesh, *self.reduced()).cut(whole)
        torch.testing.assert_close(part.to_local(), expected.to_local())


def compare(ours, theirs, arguments, result_layout, frozen=()):
    """`arguments` pair a whole tensor with its layout. Floats get gradients, unless frozen."""
    wholes = [whole.clone() for whole, _ in arguments]
    parts = [layout.cut(whole) for whole, layout in arguments]
    learned = [n for n, whole in enumerate(wholes) if whole.is_floating_point() and n not in frozen]
    for number in learned:
        wholes[number].requires_grad_()
        parts[number].requires_grad_()

    expected, found = theirs(*wholes), ours(*parts)
    result_layout.check(found.detach(), expected.detach())
    if not learned:
        return
    cotangent = numbers(*expected.shape, dtype=expected.dtype)
    expected.backward(cotangent)
    found.backward(result_layout.cut(cotangent))
    for number in learned:
        arguments[number][1].check(parts[number].grad, wholes[number].grad)


def whole_of(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


class Assembly(TorchDispatchMode):
    """Notes the most elements that this rank gives to one of DTensor's own collectives."""

    most = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if any(issubclass(kind, DTensor) for kind in types):
            return NotImplemented
        if any(
            word in str(op) for word in ("all_gather", "all_reduce", "reduce_scatter", "alltoall")
        ):
            self.most = max(self.most, args[0].numel())
        return op(*args, **(kwargs or {}))
