"""The steps that use several indices, an index along a dimension, a combiner or an order."""

import math

import numpy as np
from indexing import Key

from random_programs.pool import Pool, require


class IndexSteps(Pool):
    def new_positions(self, extent, shape, key):
        require(math.prod(shape) <= 4000 and (extent or key.ignore is not None or 0 in shape))
        dtype = self.choices.among(np.int64, np.int32)
        positions = self.choices.integers(-extent * key.wrap, max(extent, 1), shape, dtype)
        if key.ignore is not None:
            positions[self.choices.integers(0, 4 * bool(extent) or 1, shape, int) == 0] = key.ignore
        return self.argument(positions)

    def keyed(self, x, writes):
        """Indices into `x`, how they name its elements, and the shape of what they name."""
        choices, shape, dim = self.choices, self[x].shape, self.dim(x)
        along = choices.chance(0.4)
        wrap = choices.chance(0.5) or not (along or writes)
        key = Key(dim, along, wrap, choices.among(None, None, None, 0, -100))
        if along:
            entries = [choices.among(n, n, n, choices.between(0, n)) for n in shape]
            entries[dim] = self.extent()
            require(math.prod(entries) <= self.most_elements)
            return [self.new_positions(shape[dim], entries, key)], key, entries
        extents = shape[dim : dim + choices.among(1, 2, 2, 3)]
        entries = [self.extent() for _ in range(choices.among(1, 1, 2, 0))]
        shapes = [
            [choices.among(n, n, n, 1) for n in entries[choices.among(0, 0, 1) :]] for _ in extents
        ]
        rows = [*shape[:dim], *np.broadcast_shapes(*shapes), *shape[dim + len(extents) :]]
        require(math.prod(rows) <= self.most_elements and len(rows) <= 4)
        return list(map(self.new_positions, extents, shapes, [key] * len(extents))), key, rows

    def read(self, x):
        indices, key, _ = self.keyed(x, writes=False)
        return self.program.read(x, indices, key)

    def write(self, x):
        how = self.choices.among("max", "min", "sum", "set", "set")
        indices, key, rows = self.keyed(x, writes=True)
        return self.program.write(how, x, indices, self.tensor(rows, x), key)

    def cumsum(self, x):
        return self.program.cumsum(x, self.dim(x), self.choices.chance(0.3))

    def order(self, x):
        dim = self.dim(x)
        if self.choices.chance(0.3):
            return self.program.argsort(x, dim, self.choices.chance(0.5))
        both = self.program.top_k(x, self.choices.between(0, self[x].shape[dim]), dim)
        return both[self.choices.chance(0.3)]
