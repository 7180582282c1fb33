"""One rank's side of table[index] in PyTorch, with both cut into equal blocks of rows.

An adjoint uses the route of the last gather, as a backward pass would. Positions are not checked.
"""

from collections.abc import Callable
from typing import Protocol

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.nn.functional import embedding


class Lookup(Protocol):
    def gather(self) -> Tensor: ...

    def adjoint(self, gradient: Tensor) -> Tensor: ...


class CountedLookup:
    """Exchanges counts, then the remote ids, then their rows.

    Remote rows land behind the shard, so one index_select gives the result in request order.
    """

    def __init__(self, shard: Tensor, index: Tensor, invariant: bool) -> None:
        self.ranks, self.rank = dist.get_world_size(), dist.get_rank()
        self.ids, self.invariant = index.view(-1), invariant
        self.block, width = shard.shape
        count = len(self.ids)
        self.extended = torch.cat([shard, torch.empty(count, width)])
        self.sums = torch.empty_like(self.extended)
        self.at_owner = torch.empty((self.ranks - 1) * count, width)
        self.result = torch.empty(count, width)
        self.behind_shard = torch.arange(self.block, self.block + count)
        self.route()

    def route(self) -> None:
        self.places = self.ids - self.rank * self.block
        remote = ((self.places < 0) | (self.places >= self.block)).nonzero().view(-1)
        owners = self.ids[remote] // self.block
        # With one other rank, the remote ids are grouped by owner as they are.
        if self.ranks > 2:
            remote = remote[owners.argsort()]
        self.places[remote] = self.behind_shard[: len(remote)]
        self.fetched = slice(self.block, self.block + len(remote))

        outgoing = owners.bincount(minlength=self.ranks)
        incoming = torch.empty_like(outgoing)
        dist.all_to_all_single(incoming, outgoing)
        self.outgoing, self.incoming = outgoing.tolist(), incoming.tolist()
        self.requests = torch.empty(sum(self.incoming), dtype=torch.int64)
        dist.all_to_all_single(self.requests, self.ids[remote], self.incoming, self.outgoing)
        self.requests -= self.rank * self.block

    def gather(self) -> Tensor:
        if not self.invariant:
            self.route()
        replies = self.at_owner[: len(self.requests)]
        torch.index_select(self.extended, 0, self.requests, out=replies)
        dist.all_to_all_single(self.extended[self.fetched], replies, self.outgoing, self.incoming)
        return torch.index_select(self.extended, 0, self.places, out=self.result)

    def adjoint(self, gradient: Tensor) -> Tensor:
        sums = self.sums[: self.fetched.stop].zero_()
        sums.index_add_(0, self.places, gradient.flatten(0, -2))
        received = self.at_owner[: len(self.requests)]
        dist.all_to_all_single(received, sums[self.fetched], self.incoming, self.outgoing)
        return sums[: self.block].index_add_(0, self.requests, received)


class PaddedLookup:
    """Every rank answers every request, so that all sizes are static."""

    def __init__(self, shard: Tensor, index: Tensor, invariant: bool) -> None:
        self.ranks, self.rank = dist.get_world_size(), dist.get_rank()
        self.shard, self.ids, self.invariant = shard, index.view(-1), invariant
        self.block, width = shard.shape
        count = len(self.ids)
        self.lanes = torch.arange(count)
        self.requests = torch.empty(self.ranks * count, dtype=torch.int64)
        self.at_owner, self.at_asker = torch.empty(2, self.ranks * count, width)
        self.result = torch.empty(count, width)
        # What other ranks own is added to one spare row, which is cheaper than masking it.
        self.sums = torch.empty(self.block + 1, width)
        self.route()

    def route(self) -> None:
        dist.all_to_all_single(self.requests, self.ids.repeat(self.ranks))
        self.requests -= self.rank * self.block
        self.read = self.requests.clamp(0, self.block - 1)
        self.answers = (self.ids // self.block).mul_(len(self.ids)).add_(self.lanes)

    def gather(self) -> Tensor:
        if not self.invariant:
            self.route()
        torch.index_select(self.shard, 0, self.read, out=self.at_owner)
        dist.all_to_all_single(self.at_asker, self.at_owner)
        return torch.index_select(self.at_asker, 0, self.answers, out=self.result)

    def adjoint(self, gradient: Tensor) -> Tensor:
        self.at_asker.view(self.ranks, *gradient.shape).copy_(gradient)
        dist.all_to_all_single(self.at_owner, self.at_asker)
        written = self.requests.where(self.requests == self.read, self.block)
        return self.sums.zero_().index_add_(0, written, self.at_owner)[: self.block]


def _whole(tensor: DTensor) -> DTensor:
    return tensor.redistribute(tensor.device_mesh, [Replicate()])


Form = Callable[[DTensor, DTensor], Tensor]


def dtensor_forms(rows: int, requests: int) -> dict[str, Form]:
    """DTensor's collectives, and whether its backward works, depend on the form."""
    forms: dict[str, Form] = {
        "table[index]": lambda table, index: table[index],
        "embedding(whole_index,table)": lambda table, index: embedding(_whole(index), table),
    }
    # Assembling the table cannot pay where it is larger than the result.
    if rows <= requests:
        forms["embedding(index,whole_table)"] = lambda table, index: embedding(index, _whole(table))
    return forms


class DTensorLookup:
    """Leaves the collectives to DTensor, and the adjoint to autograd."""

    def __init__(self, shard: Tensor, index: Tensor, mesh: DeviceMesh, form: Form) -> None:
        self.mesh, self.form = mesh, form
        self.table = DTensor.from_local(shard, mesh, [Shard(0)])
        self.table.requires_grad_()
        self.index = DTensor.from_local(index, mesh, [Shard(0)])

    def gather(self) -> Tensor:
        self.result = self._own_rows(self.form(self.table, self.index))
        return self.result

    def adjoint(self, gradient: Tensor) -> Tensor:
        sums = torch.autograd.grad([self.result], [self.table], [gradient], retain_graph=True)
        return self._own_rows(sums[0])

    def _own_rows(self, tensor: Tensor) -> Tensor:
        assert isinstance(tensor, DTensor)
        return tensor.redistribute(self.mesh, [Shard(0)]).to_local()
