"""Writes a program's body. Every extent of a type is `?`, so that one text serves all shapes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from shardroute.torch._values import ELEMENT_TYPES, Value


class Ref(NamedTuple):
    """A value of the program."""

    name: str
    element: str
    ndim: int | None = None
    """None for a scalar."""

    @property
    def type(self) -> str:
        return self.element if self.ndim is None else f"tensor<{'?x' * self.ndim}{self.element}>"

    def __str__(self) -> str:
        return self.name

    def with_ndim(self, ndim: int | None) -> "Ref":
        return self._replace(ndim=ndim)


def like(value: Value, name: str = "") -> Ref:
    return Ref(name, ELEMENT_TYPES[value.dtype], value.ndim)


INDEX = Ref("", "index")


class Builder:
    def __init__(self, arguments: Sequence[Value]) -> None:
        self.arguments = [like(value, f"%a{number}") for number, value in enumerate(arguments)]
        self._lines: list[str] = []

    def finish(self, *results: Ref) -> str:
        names, types = ", ".join(map(str, results)), ", ".join(each.type for each in results)
        return "\n".join([*self._lines, f"return {names} : {types}"])

    def op(self, *pieces: str | Ref, gives: Sequence[Ref], arrow: bool = True) -> list[Ref]:
        """Any op that ends in the types of its operands, which are among its pieces."""
        types = ", ".join(each.type for each in pieces if isinstance(each, Ref))
        if gives and arrow:
            types += f" -> {', '.join(each.type for each in gives)}"
        return self._add(f"{' '.join(map(str, pieces))} : {types}", *gives)

    def constant(self, number: float, kind: Ref = INDEX) -> Ref:
        return self._add(f"arith.constant {number} : {kind.element}", kind.with_ndim(None))[0]

    def extent(self, tensor: Ref, dim: int, kind: Ref = INDEX) -> Ref:
        (extent,) = self._add(f"tensor.dim {tensor}, {self.constant(dim)} : {tensor.type}", INDEX)
        cast = f"arith.index_cast {extent} : index to {kind.element}"
        return extent if kind is INDEX else self._add(cast, kind.with_ndim(None))[0]

    def split(self, tensor: Ref, dim: int, parts: Sequence[int]) -> Ref:
        """Turns one dimension into two of these extents."""
        assert tensor.ndim is not None
        extents = [self.extent(tensor, each) for each in range(tensor.ndim)]
        extents[dim : dim + 1] = map(self.constant, parts)
        return self._expand(tensor, dim, extents)

    def unflatten(self, tensor: Ref, dim: int, model: Ref) -> Ref:
        """Turns one dimension into those of `model`."""
        assert tensor.ndim is not None and model.ndim is not None
        extents = [self.extent(tensor, each) for each in range(tensor.ndim)]
        extents[dim : dim + 1] = [self.extent(model, each) for each in range(model.ndim)]
        return self._expand(tensor, dim, extents)

    def _expand(self, tensor: Ref, dim: int, extents: Sequence[Ref]) -> Ref:
        assert tensor.ndim is not None
        result, shape = tensor.with_ndim(len(extents)), ", ".join(map(str, extents))
        groups = _grouping(dim, tensor.ndim, len(extents) - tensor.ndim + 1)
        text = f"tensor.expand_shape {tensor} {groups} output_shape [{shape}]"
        return self._add(f"{text} : {tensor.type} into {result.type}", result)[0]

    def merge(self, tensor: Ref, dim: int, count: int = 2) -> Ref:
        """Turns so many dimensions into one."""
        assert tensor.ndim is not None
        result = tensor.with_ndim(left := tensor.ndim - count + 1)
        text = f"tensor.collapse_shape {tensor} {_grouping(dim, left, count)}"
        return self._add(f"{text} : {tensor.type} into {result.type}", result)[0]

    def pad(self, tensor: Ref, low: list[int], high: list[int], value: Ref) -> Ref:
        counters = ", ".join(f"%i{dim}: index" for dim in range(len(low)))
        body = f"{{ ^bb0({counters}): tensor.yield {value} : {value.type} }}"
        text = f"tensor.pad {tensor} low{low} high{high} {body} : {tensor.type} to {tensor.type}"
        return self._add(text, tensor)[0]

    def broadcast(self, source: Ref, extents: Sequence[Ref], new_dims: list[int]) -> Ref:
        result = source.with_ndim(len(extents))
        (empty,) = self._add(
            f"tensor.empty({', '.join(map(str, extents))}) : {result.type}", result
        )
        operands = f"ins({source} : {source.type}) outs({empty} : {empty.type})"
        if source.ndim is None:
            return self._add(f"linalg.fill {operands} -> {result.type}", result)[0]
        return self._add(f"linalg.broadcast {operands} dimensions = {new_dims}", result)[0]

    def contract(self, loops: str, *indexed: tuple[Ref, str]) -> Ref:
        """Adds the products of two tensors to a third. Each comes with its indexing map."""
        (left, _), (right, _), (start, kept) = indexed
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({at})>" for _, at in indexed)
        kinds = ", ".join('"parallel"' if loop in kept else '"reduction"' for loop in loops)
        element = start.element
        return self._add(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"ins({left}, {right} : {left.type}, {right.type}) outs({start} : {start.type}) {{\n"
            f"^bb0(%x: {element}, %y: {element}, %sum: {element}):\n"
            f"  %term = arith.mulf %x, %y : {element}\n"
            f"  %more = arith.addf %sum, %term : {element}\n"
            f"  linalg.yield %more : {element}\n}} -> {start.type}",
            start,
        )[0]

    def require_first_zero(self, offsets: Ref, message: str) -> Ref:
        """The same offsets. Unless they bound no bag, the call fails if the first is not 0."""
        one = f"tensor<1x{offsets.element}>"
        (zero,) = self._add(f"arith.constant dense<0> : {one}", offsets)
        where = f"[0] [1] [1] : {offsets.type} to {one}"
        (first,) = self._add(f"tensor.extract_slice {offsets}{where}", offsets)
        count, least = self.extent(offsets, 0), self.constant(1)
        (has_bags,) = self._add(f"arith.cmpi sgt, {count}, {least} : index", INDEX)
        (first,) = self._add(f"arith.select {has_bags}, {first}, {zero} : {one}", offsets)
        # The dialect allows any first offset. As a position in a list of one, only 0 is in range.
        lookup = (
            f'shard.index_select {zero}[{first}] dim 0 : {one}, {one} -> {one} loc("{message}")'
        )
        (zero,) = self._add(lookup, offsets)
        where = f"[0] [1] [1] : {one} into {offsets.type}"
        return self._add(f"tensor.insert_slice {zero} into {offsets}{where}", offsets)[0]

    def require_first_zeros(self, offsets: Ref, message: str) -> None:
        """Likewise for each row of them."""
        one, rows = f"tensor<1x{offsets.element}>", self.extent(offsets, 0)
        (zero,) = self._add(f"arith.constant dense<0> : {one}", offsets)
        column = f"tensor<?x{offsets.element}>"
        where = f"[0, 0] [{rows}, 1] [1, 1] : {offsets.type} to {column}"
        (first,) = self._add(f"tensor.extract_slice {offsets}{where}", offsets)
        types = f"{one}, {column} -> {column}"
        self._add(f'shard.index_select {zero}[{first}] dim 0 : {types} loc("{message}")', offsets)

    def _add(self, text: str, *kinds: Ref) -> list[Ref]:
        results = [kind._replace(name=f"%v{len(self._lines)}_{n}") for n, kind in enumerate(kinds)]
        self._lines.append(f"{', '.join(map(str, results))} = {text}" if results else text)
        return results


def _grouping(dim: int, ndim: int, count: int) -> list[list[int]]:
    """The longer shape's dimensions for each of the shorter one, whose `dim` has `count`."""
    starts = [each + (count - 1) * (each > dim) for each in range(ndim + 1)]
    return [list(range(start, end)) for start, end in pairwise(starts)]
