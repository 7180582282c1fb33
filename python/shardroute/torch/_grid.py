"""The mesh that a call runs on, and this rank's place in it."""

import weakref
from dataclasses import dataclass

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from shardroute.torch import _internals
from shardroute.torch._transport import Address, default_group, group_named

ALONE = "<alone>"
"""In place of a group's name: this rank by itself."""


_grids: dict[int, tuple[Address, tuple[int, ...]]] = {}
"""By the identity of a mesh, since equal ones may have groups of their own."""


@dataclass(frozen=True)
class Grid:
    address: Address
    shape: tuple[int, ...]
    mesh: DeviceMesh | None = None

    @staticmethod
    def of_group(name: str | None) -> "Grid":
        if name == ALONE:
            return Grid(Address((), (dist.get_rank(),)), (1,))
        group = default_group() if name is None else group_named(name)
        members = tuple(dist.get_process_group_ranks(group))
        return Grid(Address((group.group_name,), members), (len(members),))

    @staticmethod
    def of_mesh(mesh: DeviceMesh) -> "Grid":
        known = _grids.get(id(mesh))
        if known is None:
            known = _grids[id(mesh)] = Grid._describe(mesh)
            weakref.finalize(mesh, _grids.pop, id(mesh))
        return Grid(*known, mesh)

    @staticmethod
    def _describe(mesh: DeviceMesh) -> tuple[Address, tuple[int, ...]]:
        # The ranks are a real tensor, even while fake ones are being traced.
        with _internals.without_modes():
            members = tuple(mesh.mesh.flatten().tolist())
            if dist.get_rank() not in members:
                raise ValueError(f"rank {dist.get_rank()} is not among the mesh's {list(members)}")
            if any((mesh.mesh.diff(dim=axis) < 0).any() for axis in range(mesh.ndim)):
                raise ValueError(
                    f"the mesh has the ranks {mesh.mesh.tolist()}, but they must ascend along each "
                    "axis: DTensor's own ops do not agree on which block lies where otherwise"
                )
            return Address(tuple(mesh._dim_group_names), members), tuple(mesh.shape)

    @property
    def size(self) -> int:
        return len(self.address.members)

    @property
    def rank(self) -> int:
        return self.address.members.index(dist.get_rank())

    def coordinates_of(self, rank: int) -> tuple[int, ...]:
        coordinates = []
        for extent in reversed(self.shape):
            rank, coordinate = divmod(rank, extent)
            coordinates.append(coordinate)
        return tuple(reversed(coordinates))
