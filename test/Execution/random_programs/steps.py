"""Each step makes a value from the value `x`, or raises `Unfit`."""

import math
from contextlib import suppress

import numpy as np
from bags import Bags
from tape import is_float
from windows import Window

from random_programs.index_steps import IndexSteps
from random_programs.pool import FLOATS, INTEGERS, Unfit, largest_finite, require

CONTRACTIONS = {
    1: [("k,k->", "dot"), ("k,kj->j", "vecmat"), ("i,j->ij", None)],
    2: [
        *[("ik,kj->ij", "matmul")] * 2,
        ("ik,k->i", "matvec"),
        ("ki,kj->ji", None),
        ("ik,ik->i", None),
    ],
    3: [("bik,bkj->bij", "batch_matmul"), ("ikl,lk->i", None), ("bik,jk->jbi", None)],
}


class Steps(IndexSteps):
    def __init__(self, choices):
        super().__init__(choices)
        self.counters = []
        self.depth = 0
        self.inexact = set()

    def step(self, x):
        steps = [self.combine] * 3 + [self.gather, self.scatter, self.redistribute] * 3
        steps += [self.reduce, self.contract, self.bag, self.convolve] * 2
        steps += [self.unary, self.select, self.convert, self.divide, self.positions, self.call]
        steps += [self.transpose, self.broadcast, self.collapse, self.expand, self.reshape]
        steps += [self.slice, self.insert, self.pad, self.concat, self.elements]
        steps += [self.bag_add, self.pool, self.stencil, self.round_trip, self.new_index]
        steps += [self.shift, self.subtract, self.cumsum, self.order, self.read, *[self.write] * 2]
        if self.depth < 2:
            steps += [self.loop] * 2 + [self.branch] * (6 if self.counters else 1)
        steps += [self.curve] * (self.depth == 0)
        made = self.choices.among(*steps)(x)
        self.require_exact(self[made])
        return made

    def rounded(self, name):
        """Marks a value that may only be a result."""
        require(self.depth == 0)
        self.inexact.add(name)
        return name

    def is_number(self, x):
        return self[x].dtype != bool

    def require_exact_products(self, a, b):
        self.require_exact(self[a], largest_finite(self[b]))

    # Elementwise

    def combine(self, x):
        how = self.choices.among("add", "add", "mul", "max", "min", *["sub"] * self.is_number(x))
        operands = self.choices.shuffled([x, self.tensor(self[x].shape, x)])
        return self.program.combine(how, *operands, mapped=self.choices.chance(0.15))

    def unary(self, x):
        require(self.is_number(x))
        op = self.choices.among("arith.negf", "math.absf") if is_float(self[x]) else "math.absi"
        return self.program.unary(op, x)

    def divide(self, x):
        require(self.is_number(x))
        least = 0 if self.has_specials else 1
        divisors = self.argument(self.choices.integers(least, 4, self[x].shape, self[x].dtype))
        made = self.program.combine("div", x, divisors)
        return self.rounded(made) if is_float(self[x]) else made

    def shift(self, x):
        require(self[x].dtype.kind == "i")
        amounts = self.choices.integers(-1, 10 * self[x].itemsize, self[x].shape, self[x].dtype)
        return self.program.combine(self.choices.among("shl", "shr"), x, self.argument(amounts))

    def curve(self, x):
        require(is_float(self[x]) and self[x].size)
        if self.choices.chance(0.7):
            return self.rounded(self.program.softmax(x, self.dim(x)))
        return self.rounded(self.program.unary("math.tanh", x))

    def select(self, x):
        shape = self[x].shape
        if not self.is_number(x):
            chosen = self.argument(self.numbers(shape, self.dtype()))
            return self.program.select(x, chosen, self.tensor(shape, chosen))
        less = self.program.less(x, self.tensor(shape, x))
        return (
            less
            if self.choices.chance(0.3)
            else self.program.select(less, x, self.tensor(shape, x))
        )

    def convert(self, x, dtype=None):
        dtype = np.dtype(dtype or self.choices.among(*FLOATS, *INTEGERS))
        require(dtype not in (self[x].dtype, bool))
        # One that overflows would pass for a special value.
        require(dtype != np.float16 or largest_finite(self[x]) < 2**15)
        return self.program.convert(x, dtype)

    def positions(self, x):
        require(self.is_number(x))
        if self.choices.chance(0.3):
            made = self.program.generate(x, self.dim(x))
            self.require_exact(self[made])
            return self.program.combine("add", x, made)
        dim = self.dim(x)
        require(self[x].shape[dim] < 2**8)
        return self.program.add_position(x, dim)

    # Reductions

    def reduce(self, x):
        dims, how = (
            sorted({self.dim(x), self.dim(x)}),
            self.choices.among("add", "add", "max", "min"),
        )
        start = self.tensor(np.delete(self[x].shape, dims).tolist(), x)
        return self.program.reduce(how, x, dims, start)

    def subtract(self, x):
        require(self.is_number(x))
        start = self.tensor(np.delete(self[x].shape, dim := self.dim(x)).tolist(), x)
        return self.program.subtract_along(x, dim, start)

    def contract(self, x):
        require(self[x].ndim in CONTRACTIONS and self.is_number(x))
        formula, named = self.choices.among(*CONTRACTIONS[self[x].ndim])
        left, right, out = formula.replace("->", ",").split(",")
        extents = {loop: self.extent() for loop in right} | dict(
            zip(left, self[x].shape, strict=True)
        )
        require(math.prod(extents.values()) <= 10**7)
        other = self.tensor([extents[loop] for loop in right], x)
        self.require_exact_products(x, other)
        start = (
            self.tensor([extents[loop] for loop in out], x) if self.choices.chance(0.3) else None
        )
        return self.program.contract(formula, x, other, start, named)

    # Moves

    def redistribute(self, x):
        return self.program.redistribute(x, self.sharding(self[x].shape))

    def transpose(self, x):
        require(self[x].ndim)
        return self.program.transpose(x, self.choices.shuffled(range(self[x].ndim)))

    def broadcast(self, x):
        require(self[x].size * (extent := self.extent()) <= self.most_elements)
        return self.program.broadcast(x, self.choices.between(0, self[x].ndim), extent)

    def collapse(self, x):
        require(self[x].ndim > 1)
        return self.program.collapse(x, self.choices.below(self[x].ndim - 1))

    def divisor(self, number):
        return self.choices.among(*[n for n in range(1, min(number, 2000) + 2) if number % n == 0])

    def expand(self, x):
        extent = self[x].shape[dim := self.dim(x)]
        return self.program.expand(x, dim, outer := self.divisor(extent), extent // outer)

    def reshape(self, x):
        shape = [self[x].size]
        for _ in range(self.choices.below(3)):
            shape[-1:] = [outer := self.divisor(shape[-1]), shape[-1] // outer]
        return self.program.reshape(x, shape)

    def window(self, x):
        """Offsets, sizes and strides. In a loop, one offset may be its counter."""
        require(self[x].ndim and self[x].size)
        offsets = [self.choices.among(0, self.choices.below(n)) for n in self[x].shape]
        moving = self.dim(x)
        counter, last = self.counters[-1] if self.counters else (None, math.inf)
        if moves := last < self[x].shape[moving]:
            offsets[moving] = last
        strides = [self.choices.among(1, 1, 1, 2, 3) for _ in offsets]
        most = map(lambda n, start, step: -((start - n) // step), self[x].shape, offsets, strides)
        sizes = [self.choices.among(n, self.choices.between(1, n)) for n in most]
        offsets[moving] = counter if moves else offsets[moving]
        return offsets, sizes, strides

    def slice(self, x):
        offsets, sizes, strides = self.window(x)
        dropped = tuple(dim for dim, n in enumerate(sizes) if n == 1 and self.choices.chance(0.5))
        return self.program.slice(x, offsets, sizes, strides, dropped)

    def insert(self, x):
        offsets, sizes, strides = self.window(x)
        return self.program.insert(self.tensor(sizes, x), x, offsets, strides)

    def pad(self, x):
        require(self[x].ndim)
        low, high = ([self.choices.among(0, 0, 1, 3) for _ in self[x].shape] for _ in "lh")
        return self.program.pad(x, low, high, self.choices.below(2))

    def concat(self, x):
        shape, dim, names = list(self[x].shape), self.dim(x), [x]
        for _ in range(self.choices.among(1, 1, 2)):
            shape[dim] = self.extent()
            names.append(self.tensor(shape, x))
        return self.program.concat(self.choices.shuffled(names), dim)

    def elements(self, x):
        op, p = (
            self.choices.among("insert", "from_elements", "tensor.splat", "linalg.fill"),
            self.program,
        )
        if op == "insert":
            target = self.tensor(self[x].shape, x)
            return p.copy_element(x, self.place(x), target, self.place(target))
        if op == "from_elements":
            return p.from_elements(x, [self.place(x) for _ in range(self.choices.between(1, 4))])
        return p.splat(x, self.place(x), [self.extent(), self.extent()], op)

    # Windows

    def sliding(self, extent):
        among = self.choices.among
        pads = among(0, 0, 1, 4), among(0, 0, 1, 2)
        window = Window(among(2, 1, 3, 3, 5), *pads, among(1, 1, 1, 2, 3), among(1, 1, 2))
        require(extent and window.steps(extent) > 0)
        return window

    def convolve(self, x):
        require(self[x].ndim > 1 and self.is_number(x))
        require(self[x].size <= 10**5)
        windows = [self.sliding(extent) for extent in self[x].shape[1:]]
        taps = self.tensor([len(self[x]), *(window.taps for window in windows)], x)
        self.require_exact_products(x, taps)
        return self.program.convolve(x, taps, windows, self.choices.among(0, 0, 1))

    def pool(self, x):
        require(self[x].ndim == 3 and self.is_number(x))
        window, how = self.sliding(self[x].shape[2]), self.choices.among("add", "max")
        start = self.tensor([*self[x].shape[:2], window.steps(self[x].shape[2])], x)
        return self.program.pool(how, x, window, start, self.choices.among(0, -2))

    def stencil(self, x):
        require(self[x].ndim and self[x].size and self.is_number(x))
        self.require_exact(self[x], 3)
        x = self.pad(x) if self.choices.chance(0.5) else x
        spare = [self.choices.below(min(n, 3)) for n in self[x].shape]
        corners = [
            [self.choices.between(0, n) for n in spare] for _ in range(self.choices.between(2, 3))
        ]
        return self.program.stencil(x, corners, np.subtract(self[x].shape, spare).tolist())

    # Index ops

    def lookup(self, x):
        """An index into `x`, with the attributes of an op that takes it."""
        dim, wraps = self.choices.among(0, self.dim(x)), self.choices.chance(0.6)
        ignore = self.choices.among(None, None, None, 0, -1, -100)
        return self.index(self[x].shape[dim], wraps, ignore=ignore), dim, wraps, ignore

    def gathered(self, x, index, dim, wraps, ignore):
        op = "index_select" if not wraps and self[index].ndim == 1 else "getitem"
        require(
            self[x].size * self[index].size < 20 * self.most_elements * max(1, self[x].shape[dim])
        )
        return self.program.gather(x, index, dim, op, ignore)

    def gather(self, x):
        return self.gathered(x, *self.lookup(x))

    def scatter(self, x):
        index, dim, *attributes = self.lookup(x)
        shape = (*self[x].shape[:dim], *self[index].shape, *self[x].shape[dim + 1 :])
        require(math.prod(shape) <= self.most_elements)
        return self.program.add(x, index, self.tensor(shape, x), dim, *attributes)

    def round_trip(self, x):
        """As in message passing: gathered rows are added to a table, by this index or another."""
        index, dim, wraps, ignore = self.lookup(x)
        rows = self.gathered(x, index, dim, wraps, ignore)
        self.require_exact(self[rows])
        rows = self.combine(rows) if self.choices.chance(0.4) else rows
        self.require_exact(self[rows])
        if self.choices.chance(0.5):
            index = self.argument(np.flip(self[index]).copy())
        return self.program.add(self.tensor(self[x].shape, x), index, rows, dim, wraps, ignore)

    def new_index(self, x):
        """Gathers by an index that is computed from an earlier one."""
        require(self.indices)
        compute = self.choices.among(self.gather, self.redistribute, self.slice, self.transpose)
        index = compute(self.choices.among(*self.indices))
        extent = self[x].shape[dim := self.dim(x)]
        self.require_exact(self[index])
        self.indices.append(index)
        require(np.all((-extent <= self[index]) & (self[index] < extent)))
        return self.gathered(x, index, dim, True, None)

    def bags(self, x, mode):
        require(self[x].ndim == 2 and is_float(self[x]))
        choices, form = self.choices, self.choices.among("full", "lengths", "offsets")
        bags = Bags(None, ignore=choices.among(None, None, 0, -1))
        bags.index = self.index(len(self[x]), False, 1 if form == "offsets" else 2, bags.ignore)
        shape, dtype = self[bags.index].shape, choices.among(np.int64, np.int32)
        if form == "lengths":
            bags.lengths = self.argument(choices.integers(0, shape[1] + 1, shape[0], dtype))
        if form == "offsets":
            offsets = choices.integers(0, shape[0] + 1, self.extent() + 1, dtype)
            bags.offsets = self.argument(np.sort(offsets))
        if mode == "sum" and choices.chance(0.4):
            bags.weights = self.argument(self.numbers(shape, self[x].dtype))
        return bags

    def bag(self, x):
        mode = self.choices.among("sum", "sum", "max", "mean")
        self.require_exact(self[x], 3)
        made = self.program.bag(mode, x, self.bags(x, mode))
        return self.rounded(made) if mode == "mean" else made

    def bag_add(self, x):
        mode = self.choices.among("sum", "sum", "mean")
        bags = self.bags(x, mode)
        count = len(self[bags.offsets]) - 1 if bags.offsets else len(self[bags.index])
        addends = self.tensor([count, self[x].shape[1]], x)
        self.require_exact(self[addends], 3)
        made = self.program.bag_add(mode, x, bags, addends)
        return self.rounded(made) if mode == "mean" else made

    # Control flow

    def body(self, x, older=None):
        """A few steps that end in the type of `x`. Their values are not seen outside."""
        outer, made = (self.tensors[:], self.indices[:]), x
        self.depth += 1
        for _ in range(self.choices.between(1, 3)):
            with suppress(Unfit):
                made = self.step(made)
        try:
            made = self.fitted(made, x)
            if older:
                made = self.program.combine("max", older, made)
        except Unfit:
            made = x
        self.depth -= 1
        self.tensors, self.indices = outer
        return made

    def fitted(self, x, like):
        if self[x].dtype != self[like].dtype:
            x = self.convert(x, self[like].dtype)
            self.require_exact(self[x])
        if self[x].shape == self[like].shape:
            return x
        size, wanted, p = self[x].size, self[like].size, self.program
        require(size and wanted and self[x].ndim and self[like].ndim)
        x = p.reshape(x, [size])
        x = p.slice(x, [0], [wanted], [1]) if wanted < size else p.pad(x, [0], [wanted - size], 1)
        return p.reshape(x, self[like].shape)

    def loop(self, x):
        trips = self.choices.among(2, 1, 3, 3, 0)

        older = self.tensor(self[x].shape, x) if self.choices.chance(0.3) else None

        def body(counter, *carried):
            self.counters.append((counter, max(trips - 1, 0)))
            made = self.body(*carried)
            self.counters.pop()
            return made

        # Later trips meet larger numbers than the steps have seen, hence the margin.
        return self.program.loop(x, trips, body, lambda array: self.require_exact(array, 8), older)

    def branch(self, x):
        counter, body = self.counters[-1][0] if self.counters else None, lambda: self.body(x)
        return self.program.branch(counter, self.choices.below(2), body, body)

    def call(self, x):
        how, shape = self.choices.among("add", "mul", "max"), self[x].shape
        placements = [self.sharding(shape) if self.choices.chance(0.5) else None for _ in range(3)]
        operands = [x, self.tensor(shape, x)]
        return self.program.call(lambda a, b: self.program.combine(how, a, b), operands, placements)
