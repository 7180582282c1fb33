"""The values that a random program has so far, and new arguments for it.

Elements are small whole numbers, so that every order of a sum gives the same value. That holds
for NaN, the infinities and -0.0 too, which some programs without gradients have among them.
"""

import math
import re

import numpy as np
from bags import PoolingProgram
from control_flow import ControlFlowProgram
from harness import INVARIANT, open_type, type_of
from indexing import IndexingProgram
from layouts import split
from tape import is_float
from windows import WindowProgram

from random_programs.choices import Choices
from random_programs.placements import random_mesh, random_sharding

FLOATS = [np.float32, np.float32, np.float64, np.float16]
INTEGERS = [np.int32, np.int64, np.int16, np.int8]

# The most elements, and the extents. The others reach vectors and BLAS, and then tiled gathers.
SMALL = 600, [2, 1, 3, 4, 5, 6, 7, 8, 12] * 3 + [0]
LARGE = 20_000, [2, 1, 3, 5, 8, 17, 40, 64]
HUGE = 2**21, [3, 130, 700, 1100]


class Unfit(Exception):
    """The step does not apply. What it has built so far stays as dead code."""


def require(condition):
    if not condition:
        raise Unfit


def largest_finite(array):
    return float(abs(array.astype(float)).max(initial=0, where=np.isfinite(array)))


class AnyProgram(ControlFlowProgram, WindowProgram, PoolingProgram, IndexingProgram):
    pass


class Pool:
    def __init__(self, choices):
        self.choices = choices
        self.mesh = random_mesh(choices)
        open_axis = choices.below(2 * len(self.mesh)) - len(self.mesh)
        self.program = AnyProgram(["?" if n == open_axis else s for n, s in enumerate(self.mesh)])
        self.gradients = choices.chance(0.4)
        self.has_specials = not self.gradients and choices.chance(0.5)
        self.halves_are_bf16 = choices.chance(0.3)
        self.most_elements, self.extents = choices.among(*[SMALL] * 44, *[LARGE] * 5, HUGE)
        self.tensors, self.indices = [], []

    def __getitem__(self, name):
        return self.program.values[name]

    def require_exact(self, array, factor=1):
        """Also of `factor` times the elements. Integers wrap alike in any order."""
        require(array.size <= self.most_elements and array.ndim <= 4)
        if is_float(array):
            halves = 2**8 if self.halves_are_bf16 else 2**11
            limit = halves if array.dtype == np.float16 else 2**16
            require(largest_finite(array) * factor <= limit)

    def extent(self):
        return self.choices.among(*self.extents)

    def dtype(self):
        return self.choices.among(*FLOATS, *(FLOATS if self.gradients else [*INTEGERS, np.bool_]))

    def dim(self, name):
        require(self[name].ndim)
        return self.choices.below(self[name].ndim)

    def place(self, name):
        require(self[name].size)
        return tuple(self.choices.below(extent) for extent in self[name].shape)

    def sharding(self, shape):
        """From a single choice, so that a smaller mesh or shape does not shift the later ones."""
        seed = self.choices.below(10**6)
        choices = Choices(seed) if seed else Choices(script=[[]])
        return random_sharding(choices, self.mesh, shape)

    def argument(self, array):
        choices, p = self.choices, self.program
        stated = self.sharding(array.shape) if not choices.chance(0.05) else None
        given = None
        if stated and array.dtype != bool and choices.chance(0.6 if "partial" in stated else 0.1):
            given = split(array, stated, self.mesh)
            stated = re.sub(r"sizes = \[.*?\]", "sizes = ?", stated)
        marks = [choices.among(*[""] * 6, "shard.donate", "shard.donate", INVARIANT)]
        marks += ["shard.no_gradient"] * (is_float(array) and choices.chance(0.1))
        name = p.argument(array, stated, *filter(None, marks), given=given)
        if not choices.chance(0.1) or not array.ndim:
            return name
        p.open_arguments.add(name)
        return p.apply(
            f"tensor.cast {name} : {open_type(array)} to {type_of(array)}", np.copy, name
        )

    def numbers(self, shape, dtype):
        require(math.prod(shape) <= 8 * self.most_elements)
        array = self.choices.integers(*((0, 2) if dtype == np.bool_ else (-3, 4)), shape, dtype)
        if self.has_specials and is_float(array):
            # Where they are rare, some long sums stay finite.
            kinds = self.choices.integers(0, self.choices.among(8, 30, 300), shape, int)
            for kind, special in enumerate([np.nan, np.inf, -np.inf, -0.0]):
                array[kinds == kind] = special
        return array

    def tensor(self, shape, like):
        """A new argument, an earlier value or a constant, with the elements of the value `like`."""
        require(math.prod(shape) <= 8 * self.most_elements)
        choices, wanted = self.choices, (tuple(shape), self[like].dtype)
        earlier = [name for name in self.tensors if (self[name].shape, self[name].dtype) == wanted]
        if choices.chance(0.6) and earlier:
            return choices.among(*earlier)
        if choices.chance(0.2):
            return self.program.full(like, shape, choices.below(3))
        array = self.numbers(*wanted)
        if choices.chance(0.1) and 0 < array.size < 50 and np.isfinite(array).all():
            return self.program.constant(array)
        return self.argument(array)

    def index(self, rows, wraps=True, ndim=None, ignore=None):
        """Positions for a table: a new argument, or an earlier index, whose route may be shared."""
        choices, first = self.choices, -rows * wraps

        def fits(name):
            counted = self[name][self[name] != ignore]
            return ndim in (None, self[name].ndim) and np.all((first <= counted) & (counted < rows))

        if choices.chance(0.5) and (earlier := list(filter(fits, self.indices))):
            return choices.among(*earlier)
        ndim = choices.among(1, 1, 1, 2, 2, 0, 3) if ndim is None else ndim
        shape, dtype = [self.extent() for _ in range(ndim)], choices.among(np.int64, np.int32)
        require(math.prod(shape) <= 4000 and (rows or ignore is not None or 0 in shape))
        # A narrow range makes positions repeat, and leaves some owners out.
        end = choices.among(rows, rows, -(-rows // 3))
        positions = choices.integers(first, max(end, 1), shape, dtype)
        if ignore is not None:
            positions[choices.integers(0, 3 * bool(rows) or 1, shape, int) == 0] = ignore
        self.indices.append(self.argument(positions))
        return self.indices[-1]
