"""Where the rows of a module's table lie, and those of every tensor that is shaped like it.

In blocks, such a tensor is a DTensor of [rows, width]. DTensor has no placement for a hash, so a
hashed one is a DTensor of [ranks, most rows of a rank, width], which cannot pass for the table.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard

from shardroute.torch._access import Access, Where
from shardroute.torch._call import local_of
from shardroute.torch._grid import Grid
from shardroute.torch._memory import empty
from shardroute.torch._operands import from_block
from shardroute.torch._padding import numbers_of_all
from shardroute.torch._ranges import own_span
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._task import Output
from shardroute.torch._transport import Address
from shardroute.torch._values import Cut, local_extent

MARK = "_shardroute_table"
"""On a parameter: its `Table`."""


_numbers: defaultdict[Address, Iterator[int]] = defaultdict(itertools.count)


class Table:
    def __init__(
        self, mesh: DeviceMesh, rows: int, hashed: bool = False, number: int | None = None
    ) -> None:
        if hashed and mesh.ndim != 1:
            raise ValueError(f"a hashed table needs a mesh of one axis, but got {mesh.ndim}")
        self.mesh, self.rows, self.hashed = mesh, rows, hashed
        self.grid = Grid.of_mesh(mesh)
        self.placements = (Shard(0),) * mesh.ndim
        cuts = (Cut(0, "hashed" if hashed else "shard"),) * mesh.ndim
        self._sizes = tuple(
            local_extent(self.grid, rows, 0, cuts, self.grid.coordinates_of(rank))
            for rank in range(self.grid.size)
        )
        self._claims: tuple[Tensor, Tensor] | None = None
        self.number = next(_numbers[self.grid.address]) if number is None else number
        """Among the grid's tables, in the order in which they were made."""
        self.has_sparse_gradient = False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Table":
        return Table(self.mesh, self.rows, self.hashed, self.number)

    @staticmethod
    def of_sparse(weight: Any, ids: Tensor, op: str) -> "Table":
        """For a function that has been asked for a sparse gradient."""
        is_cut = isinstance(weight, DTensor) and set(weight.placements) == {Shard(0)}
        if not is_cut or not weight.is_leaf or is_distributed(ids):
            raise NotImplementedError(
                f"{op} serves sparse=True only for local ids, in a parameter that is a DTensor "
                "cut by rows on every axis"
            )
        if MARK not in vars(weight):
            vars(weight)[MARK] = Table(weight.device_mesh, len(weight))
        return vars(weight)[MARK]  # type: ignore[no-any-return]

    def meet(self) -> None:
        """Collective, on the hosts. Lookups in two tables of one shape would fit together."""
        numbers_of_all(self.grid, f"a lookup in table {self.number}", [])

    def where(self, entries: int | None = None, ignore: int | None = None) -> Where:
        """For an op on a rank's block, in which each rank brings so many entries."""
        return {
            "ignore": ignore,
            "group": self.mesh,
            "sizes": self._sizes if self.mesh.ndim == 1 else None,
            "index_sizes": None if entries is None else (entries,) * self.grid.size,
            "hashed": self.hashed,
        }

    def at(self, ids: Tensor) -> Access:
        """For as many ids on every rank, of which -1 names no row."""
        return Access("a sparse step", 0, (ids,), **self.where(len(ids), ignore=-1))

    def block_of(self, tensor: Tensor) -> Tensor:
        """This rank's rows, in its memory and outside of autograd."""
        return self.rows_in(local_of(tensor).detach())

    def rows_in(self, local: Tensor) -> Tensor:
        return local[0, : self._sizes[self.grid.rank]] if self.hashed else local

    def zeros(self, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
        own, most = self._sizes[self.grid.rank], max(self._sizes)
        local, whole = (
            ((1, most), (self.grid.size, most)) if self.hashed else ((own,), (self.rows,))
        )
        block = empty(Output((*local, width), dtype), device, shapes_vary=False).zero_()
        return from_block(block, self.mesh, self.placements, (*whole, width))

    def from_all_ranks(self, own: Tensor) -> Tensor:
        """Stacked. The group's own all-gather could cross one of an asynchronous save."""
        ranks = self.grid.size
        everyone = torch.arange(ranks, device=own.device)
        access = Access(
            "getitem",
            0,
            (everyone,),
            wraps=True,
            group=self.mesh,
            sizes=[1] * ranks,
            index_sizes=[ranks] * ranks,
        )
        return access.read(own[None])

    def leaders_of(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """For each entry, the last one of all ranks that has its id, numbered through the ranks.

        With whether that is the entry itself. Each row keeps the highest claim to it. Claims
        only grow, so none ever has to be cleared.
        """
        if self._claims is None or self._claims[0].device != ids.device:
            self._claims = ids.new_zeros(self._sizes[self.grid.rank]), ids.new_ones(())
        (claims, first), start, access = self._claims, self.grid.rank * len(ids), self.at(ids)
        own = torch.arange(start, start + len(ids), device=ids.device) + first
        update(access, claims, "max", own)
        highest = access.read(claims)
        leads, leaders = highest == own, (highest - first).clamp_(min=-1)
        first += self.grid.size * len(ids)
        return leaders, leads

    def _own_block(self, device: torch.device) -> Access:
        start, size = own_span(self.mesh, [True] * self.mesh.ndim, self.rows)
        return Access(
            "a checkpoint", 0, (torch.arange(start, start + size, device=device),), **self.where()
        )

    def in_order(self, hashed: Tensor) -> Tensor:
        """Collective. A copy in blocks."""
        shape = self.rows, hashed.shape[-1]
        if hashed.is_meta:
            return Table(self.mesh, self.rows, number=self.number).zeros(
                shape[1], hashed.dtype, hashed.device
            )
        block = self._own_block(hashed.device).read(self.block_of(hashed)).clone()
        return from_block(block, self.mesh, self.placements, shape)

    def as_table(self, hashed: Any) -> Tensor:
        """Collective. The same copy, with a gradient."""
        block = self._own_block(hashed.device).read(self.rows_in(hashed.to_local()))
        return from_block(block, self.mesh, self.placements, (self.rows, hashed.shape[-1]))

    def placed(self, tensor: Any) -> Tensor:
        """Collective. From a DTensor of [rows, width], or a plain tensor that all ranks have."""
        if is_distributed(tensor):
            block = tensor.detach().redistribute(placements=self.placements).to_local()
        else:
            block = tensor.detach().narrow(
                0, *own_span(self.mesh, [True] * self.mesh.ndim, self.rows)
            )
        block = block if block.is_meta else block.to(self.mesh.device_type)
        result = self.zeros(tensor.shape[1], tensor.dtype, block.device)
        if not self.hashed:
            self.block_of(result).copy_(block)
        elif not block.is_meta:
            update(self._own_block(block.device), self.block_of(result), "set", block)
        return result


def update(access: Access, block: Tensor, combiner: str, rows: Tensor) -> None:
    """For ids that a lookup has checked."""
    result = access.write(block, combiner, rows, in_place=True)
    if result is not block:
        block.copy_(result)
