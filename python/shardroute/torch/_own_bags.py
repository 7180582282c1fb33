"""A rank's own bags, padded to one shape on all ranks."""

from typing import NamedTuple

import torch
from torch import Tensor

from shardroute.torch._access import Where
from shardroute.torch._apply import frozen
from shardroute.torch._describe.bags import OFFSETS_BY_ROW, offsets_of, require_fit
from shardroute.torch._grid import Grid
from shardroute.torch._meeting import shared
from shardroute.torch._padding import capacity_for, numbers_of_all, padded
from shardroute.torch._values import of_index


class Bags(NamedTuple):
    mode: str
    ids: Tensor
    kind: str
    """Of the bounds: "lengths", "offsets", "starts" for offsets without the last, or empty."""
    bounds: Tensor | None
    weights: Tensor | None

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple([each for each in (self.ids, self.bounds, self.weights) if each is not None])

    @property
    def size(self) -> int:
        """The number of bags."""
        if self.bounds is None or self.kind == "lengths":
            return self.ids.shape[0]
        return self.bounds.shape[-1] - (self.kind != "starts")

    def attributes(self, where: Where) -> tuple[object, ...]:
        """Those of an op on these bags."""
        sizes = frozen(where.get("sizes")), frozen(where.get("index_sizes"))
        return self.mode, self.kind, where.get("ignore"), *sizes, where.get("hashed", False)

    def require_fit(self) -> None:
        weights = () if self.weights is None else (self.weights,)
        require_fit(self.mode, self.kind, of_index(self.ids, "the index").ndim, weights)
        if self.bounds is not None and self.kind != "lengths":
            offsets_of(self.bounds, self.kind)
        for role, tensor, wanted in (
            ("per_sample_weights", self.weights, self.ids.shape),
            ("lengths", self.bounds if self.kind == "lengths" else None, self.ids.shape[:1]),
        ):
            if tensor is not None and tensor.shape != wanted:
                raise ValueError(
                    f"{role} has the shape {list(tensor.shape)}, but must have {list(wanted)}"
                )

    def fitted(self, grid: Grid) -> "Bags":
        """Collective. The bags that are added are empty, and come last."""
        self.require_fit()
        width, bounds = self.ids.shape[-1], self.bounds
        # Padding would make room for a bound that is too large.
        largest = (
            int(bounds.max()) if bounds is not None and bounds.is_cpu and bounds.numel() else 0
        )
        call = f"embedding_bag({self.mode} {self.kind})"
        sizes, widths, found = numbers_of_all(
            grid, call, [self.size, width, largest * (largest > width)]
        )
        for bad, limit in zip(found, widths, strict=True):
            if bad:
                what = "a length" if self.kind == "lengths" else "an offset"
                raise shared(
                    IndexError(f"embedding_bag: {what} is {bad}, but must be from 0 to {limit}")
                )
        size, is_flat = capacity_for(max(sizes)), self.ids.ndim == 1
        room = width if len(set(widths)) == 1 and not is_flat else capacity_for(max(widths))
        if bounds is not None and not bounds.is_cpu and room > width:
            bounds = bounds.where(bounds <= width, bounds.clamp(min=room + 1))
        if bounds is not None and is_flat:
            return self._as_one_row(bounds, size, room)
        if bounds is None and (min(sizes) < size or min(widths) < room):
            bounds = self.ids.new_full((self.size,), width)

        def grown(tensor: Tensor) -> Tensor:
            return padded(padded(tensor, 1, room), 0, size)

        weights = None if self.weights is None else grown(self.weights)
        lengths = None if bounds is None else padded(bounds, 0, size)
        return Bags(
            self.mode, grown(self.ids), "" if lengths is None else "lengths", lengths, weights
        )

    def _as_one_row(self, offsets: Tensor, size: int, room: int) -> "Bags":
        if self.size == 0:
            offsets = offsets.new_zeros(1)
        elif self.kind == "starts":
            offsets = padded(offsets, 0, self.size + 1, len(self.ids))
        offsets = torch.cat([offsets, offsets[-1:].expand(size - self.size)])
        weights = None if self.weights is None else padded(self.weights, 0, room)[None]
        return Bags(
            self.mode, padded(self.ids, 0, room)[None], OFFSETS_BY_ROW, offsets[None], weights
        )

    def homes(self) -> Tensor:
        """For fitted bags: the bag of each entry, or -1."""
        places = torch.arange(self.ids.shape[1], device=self.ids.device)
        if self.kind == OFFSETS_BY_ROW and self.bounds is not None:
            homes = torch.searchsorted(self.bounds[0].long(), places, right=True) - 1
            return homes.masked_fill(homes == self.size, -1)
        homes = torch.arange(self.size, device=places.device)[:, None].expand(self.ids.shape)
        return (
            homes if self.bounds is None else homes.masked_fill(places >= self.bounds[:, None], -1)
        ).reshape(-1)
