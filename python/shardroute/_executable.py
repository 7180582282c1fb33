"""Programs that have been compiled for a world and for shapes."""

import operator
import os
import warnings
from collections.abc import Sequence

import numpy as np

from shardroute import _core, _libraries, _tensors
from shardroute._options import Options, to_native
from shardroute._picture import Picture
from shardroute._plan import Plan
from shardroute._program import Program
from shardroute._tensors import Array, TensorInfo, Whole
from shardroute._world import World, all_or_none


class Executable:
    """A program compiled for one rank. With gradients, cotangents and gradients are listed last."""

    def __init__(self, world: World, native: _core.Executable, has_backward: bool) -> None:
        self._world = world
        self._native = native
        self._has_backward = has_backward
        self.arguments: tuple[TensorInfo, ...] = tuple(
            map(_tensors.from_native, native.arguments())
        )
        self.results: tuple[TensorInfo, ...] = tuple(map(_tensors.from_native, native.results()))

    @property
    def workspace_bytes(self) -> int:
        """The memory that a plan holds on this rank, but for planned routes."""
        return self._native.workspace_bytes()

    def argument_positions(self, argument: int, dim: int = 0) -> Array:
        """The position in the whole of each that this rank holds of a dimension, in numpy."""
        dim = _dimension_of(_numbered(self.arguments, argument, "argument"), dim)
        return np.frombuffer(self._native.argument_positions(argument, dim), np.int64)

    def result_positions(self, result: int, dim: int = 0) -> Array:
        """The same for a result."""
        dim = _dimension_of(_numbered(self.results, result, "result"), dim)
        return np.frombuffer(self._native.result_positions(result, dim), np.int64)

    def explain(self) -> str:
        """Each value's placement, and each exchange's strategy, bytes and reason."""
        return self._native.explain()

    def draw(self) -> Picture:
        """Which ranks hold which block of each value. Not collective."""
        return Picture(_core.draw(self._native))

    def prepare(self, *invariants: Array) -> Plan:
        """Collective. Makes the workspace, and copies and routes the invariant arguments."""
        self._world._before_call()
        with all_or_none(self._world):
            arrays = list(map(_tensors.readable, invariants))
        native = self._native.prepare(arrays)
        return Plan(self._world, native, self.arguments, self.results, self._has_backward)

    def distribute(self, argument: int, whole: Array, *, root: int = 0, out: Array = None) -> Array:
        """Collective. This rank's part of an argument, from the whole tensor on rank `root`."""
        self._world._before_call()
        with all_or_none(self._world):
            info = _numbered(self.arguments, argument, "argument")
            root = _rank_of(self._world, root)
            whole = _tensors.readable(whole) if self._world.rank == root else None
            if out is None and info.present:
                out = _tensors.empty(info.shape, info.dtype, self._world._native.is_cpu)
            _tensors.output(out, "out")
        self._native.distribute(argument, root, whole, out)
        return out

    def assemble(self, result: int, part: Array, *, root: int = 0, out: Array = None) -> Array:
        """Collective. The whole of a result on rank `root`, and None on the others."""
        self._world._before_call()
        with all_or_none(self._world):
            info = _numbered(self.results, result, "result")
            root = _rank_of(self._world, root)
            part = _tensors.readable(part)
            if self._world.rank != root:
                out = None
            elif out is None:
                out = _tensors.empty(info.whole_shape, info.dtype, self._world._native.is_cpu)
            _tensors.output(out, "out")
        self._native.assemble(result, root, part, out)
        return out


def compile(
    world: World,
    program: Program,
    shapes: Sequence[Sequence[int] | Whole],
    *,
    gradients: bool = False,
    options: Options | None = None,
) -> Executable:
    """Collective. Compiles for the shape of each argument: this rank's part, or the `Whole`.

    With `gradients`, a plan has `forward` and `backward` in place of `run`. The process keeps its
    latest compilations, so equal shapes cost little the second time.
    """
    world._before_call()
    with all_or_none(world):
        if not isinstance(program, Program):
            raise TypeError(f"compile needs a Program, but got {type(program).__name__}")
        given = [
            (_extents(shape.shape), True) if isinstance(shape, Whole) else (_extents(shape), False)
            for shape in shapes
        ]
        chosen = to_native(Options() if options is None else options, gradients)
    # For libdevice and cuBLAS. The user may have changed `sys.path` since the last time.
    _core.set_package_folders([*map(os.fsencode, _libraries.package_folders())])
    native = _core.compile(world._native, program._native, given, chosen)
    if world.rank == 0 and (text := native.warnings()):
        warnings.warn(text.rstrip(), stacklevel=2)
    return Executable(world, native, bool(gradients))


def _extents(shape: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(shape, Sequence):
        raise TypeError(f"a shape is a sequence of integers, but got {type(shape).__name__}")
    extents = tuple(map(operator.index, shape))
    if not all(0 <= extent < 2**63 for extent in extents):
        raise ValueError(f"a shape is {extents}, but each extent must be from 0 to {2**63 - 1}")
    return extents


def _numbered(infos: tuple[TensorInfo, ...], number: int, role: str) -> TensorInfo:
    if not 0 <= operator.index(number) < len(infos):
        raise ValueError(f"there is no {role} {number}: the program has {len(infos)}")
    return infos[number]


def _dimension_of(info: TensorInfo, dim: int) -> int:
    if not 0 <= operator.index(dim) < len(info.shape):
        raise ValueError(f"there is no dimension {dim}: the tensor has {len(info.shape)}")
    return operator.index(dim)


def _rank_of(world: World, root: int) -> int:
    if not 0 <= operator.index(root) < world.size:
        raise ValueError(f"the root is {root}, but must be from 0 to {world.size - 1}")
    return operator.index(root)
