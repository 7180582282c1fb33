"""The windows of a gather or a scatter, as the operands of one of our index ops.

Tensors pass with a label for each dimension, so that they can be brought into any order. A label is
the number of a dimension of the table, or else names one along which the windows are listed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxlib.mlir.dialects import stablehlo

from shardroute.jax._ir import (
    Value,
    elements_of,
    integer,
    is_unsigned,
    maker_of,
    number_of,
    numbers_of,
    shape_of,
)
from shardroute.jax._tensors import (
    broadcast,
    clamped,
    compare,
    converted,
    full,
    full_like,
    iota,
    narrowed,
    reshaped,
    transposed,
)

Label = int | str
DROPPED = -1


class Labelled(NamedTuple):
    tensor: Value
    labels: list[Label]

    def arranged(self, wanted: Sequence[Label]) -> Value:
        """A dimension that only one side has is of extent 1."""
        extents = dict(zip(self.labels, shape_of(self.tensor), strict=True))
        common = [each for each in self.labels if each in wanted]
        tensor = reshaped(self.tensor, [extents[each] for each in common])
        tensor = transposed(tensor, [common.index(each) for each in wanted if each in common])
        return reshaped(tensor, [extents.get(each, 1) for each in wanted])

    def spread(self, extents: dict[Label, int]) -> Value:
        return broadcast(self.tensor, [*extents.values()], [*map([*extents].index, self.labels)])


def as_position(tensor: Value, extent: int) -> Value:
    """Of i32 or i64. What lies beyond the extent stays beyond it."""
    element = elements_of(tensor)
    if is_unsigned(element) and extent < 2**element.width:
        tensor = stablehlo.minimum(tensor, full_like(tensor, extent))
    return converted(tensor, integer(64 if element.width == 64 or extent >= 2**31 else 32))


def _component(vectors: Value, dim: int, number: int) -> Value:
    """Looks through JAX's stacking of them, so that equal indices stay one value."""
    shape = shape_of(vectors)
    if dim == len(shape):
        return vectors
    stack = maker_of(vectors, "stablehlo.concatenate")
    if (
        stack
        and [shape_of(each)[dim] for each in stack.operands] == [1] * shape[dim]
        and number_of(stack, "dimension") == dim
    ):
        return _component(stack.operands[number], dim, 0)
    others = [each for each in range(len(shape)) if each != dim]
    widened = maker_of(vectors, "stablehlo.broadcast_in_dim")
    if widened and numbers_of(widened, "broadcast_dimensions") == others:
        return broadcast(widened.operands[0], [shape[each] for each in others], range(len(others)))
    return reshaped(narrowed(vectors, dim, number, 1), [shape[each] for each in others])


class Windows:
    """Boxes of `sizes` in a table. They start at `vectors` along `indexed`, and else at 0.

    `batched` pairs dimensions of the table with those of the vectors that run along them. A box
    that does not fit is moved until it does, or with `drops` is left out.
    """

    def __init__(
        self,
        extents: list[int],
        sizes: list[int],
        vectors: Value,
        vector_dim: int,
        indexed: list[int],
        batched: dict[int, int],
        drops: bool,
    ) -> None:
        self._extents, self._sizes, self._drops = extents, sizes, drops
        along = {own: dim for dim, own in batched.items()}
        self._counts: dict[Label, int] = {
            along.get(own, f"entry {own}"): count
            for own, count in enumerate(shape_of(vectors))
            if own != vector_dim
        }
        self._batched = sorted(batched)
        is_long = elements_of(vectors).width == 64 or math.prod(extents) >= 2**31
        self._zeros = full([*self._counts.values()], integer(64 if is_long else 32), 0)
        given = {
            dim: as_position(_component(vectors, vector_dim, number), math.prod(extents))
            for number, dim in enumerate(indexed)
            if drops or sizes[dim] < extents[dim]
        }
        self._must_fit = given if drops else {}
        # One that a box covers whole stays out of the index, and so keeps its cut.
        self._starts = {dim: start for dim, start in given.items() if sizes[dim] < extents[dim]}
        # A dimension that a box covers in part needs an index too.
        for dim, size in enumerate(sizes):
            if size < extents[dim] and dim not in batched and dim not in self._starts:
                self._starts[dim] = self._zeros
        if not self._starts and len(batched) < len(extents):
            self._starts[min(given or set(range(len(extents))) - set(batched))] = self._zeros
        self._dims = sorted(self._starts)

        others = [dim for dim in range(len(extents)) if dim not in self._dims]
        self.dim = self._dims[0] if self._dims else len(extents)
        """Where the indices start in the table as it is given to the op."""
        self._order = [*others[: self.dim], *self._dims, *others[self.dim :]]
        self._entries = {key: n for key, n in self._counts.items() if key not in batched}
        self._entries |= {dim: sizes[dim] for dim in self._dims if sizes[dim] > 1}
        whole = [(dim, extents[dim]) for dim in others]
        self._rows: dict[Label, int] = dict(
            [*whole[: self.dim], *self._entries.items(), *whole[self.dim :]]
        )
        self.is_per_element = bool(batched) or not self._dims

    def labels_of_rows(self, window_dims: list[int], dropped: list[int]) -> list[Label]:
        """For StableHLO's result or updates, which lack the `dropped` dimensions of a box."""
        labels: list[Label] = [*self._counts]
        kept = [dim for dim in range(len(self._sizes)) if dim not in (*dropped, *self._batched)]
        for place, dim in zip(window_dims, kept, strict=True):
            labels.insert(place, dim)
        return labels

    def indices(self) -> list[Value]:
        """Per element, there is one, for the indexed dimensions taken as one."""
        if not self.is_per_element:
            return self._fitting([*self._positions(self._entries).values()], self._entries)
        shape = {key: n for key, n in self._rows.items() if key in self._counts | self._entries}
        folded = Labelled(self._zeros, [*self._counts]).spread(shape)
        for dim, position in self._positions(shape).items():
            if dim != self._dims[0]:
                folded = stablehlo.multiply(folded, full_like(folded, self._extents[dim]))
                position = stablehlo.add(folded, position)
            folded = position
        (folded,) = self._fitting([folded], shape)
        # Repeating it last lets the compiler see that it names whole rows.
        places = [place for place, key in enumerate(self._rows) if key in self._batched]
        before = [place for place in places if place < self.dim]
        after = [place + 1 - len(self._entries) for place in places if place >= self.dim]
        rows, dims = self.shape_of_rows(), [*before, self.dim, *after]
        return [broadcast(reshaped(folded, [rows[dim] for dim in dims]), rows, dims)]

    def _within_table(self, start: Value, dim: int) -> Value:
        return clamped(start, 0, self._extents[dim] - self._sizes[dim])

    def _positions(self, shape: dict[Label, int]) -> dict[int, Value]:
        positions = {}
        for dim in self._dims:
            start = self._starts[dim] if self._drops else self._within_table(self._starts[dim], dim)
            positions[dim] = Labelled(start, [*self._counts]).spread(shape)
            if dim in self._entries:
                steps = iota([*shape.values()], elements_of(start), [*shape].index(dim))
                positions[dim] = stablehlo.add(positions[dim], steps)
        return positions

    def _fitting(self, indices: list[Value], shape: dict[Label, int]) -> list[Value]:
        for dim, start in self._must_fit.items():
            fits = compare(self._within_table(start, dim), "EQ", start)
            fits = Labelled(fits, [*self._counts]).spread(shape)
            indices = [stablehlo.select(fits, each, full_like(each, DROPPED)) for each in indices]
        return indices

    def _with_one_entry_dim(self, rows: Value) -> Value:
        return self._merged(rows, len(self._entries)) if self.is_per_element else rows

    def _merged(self, tensor: Value, count: int) -> Value:
        shape, end = shape_of(tensor), self.dim + count
        return reshaped(
            tensor, [*shape[: self.dim], math.prod(shape[self.dim : end]), *shape[end:]]
        )

    def to_table(self, table: Value) -> Value:
        table = transposed(table, self._order)
        return self._merged(table, len(self._dims)) if self.is_per_element else table

    def from_table(self, table: Value) -> Value:
        table = reshaped(table, [self._extents[dim] for dim in self._order])
        return Labelled(table, [*self._order]).arranged(range(len(self._order)))

    def to_rows(self, rows: Labelled) -> Value:
        return self._with_one_entry_dim(rows.arranged([*self._rows]))

    def shape_of_rows(self) -> list[int]:
        shape, end = [*self._rows.values()], self.dim + len(self._entries)
        if not self.is_per_element:
            return shape
        return [*shape[: self.dim], math.prod(shape[self.dim : end]), *shape[end:]]

    def from_rows(self, rows: Value) -> Labelled:
        return Labelled(reshaped(rows, [*self._rows.values()]), [*self._rows])
