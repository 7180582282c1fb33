"""The ops that read, write and order along a dimension, each with its numpy twin."""

from dataclasses import dataclass

import numpy as np
from harness import BF16, Program, brain, widened
from tape import is_float


@dataclass(frozen=True)
class Key:
    """How an op's indices name elements."""

    dim: int
    along: bool = False
    wrap: bool = False
    ignore: int | None = None

    def places(self, shape, indices):
        """For each element that is read or written, its number in the table, or -1."""
        indices = np.broadcast_arrays(*indices)
        ignored = np.any([index == self.ignore for index in indices], 0)
        extents = shape[self.dim : self.dim + len(indices)]
        # A further row of -1 in each indexed dimension is for the ignored entries.
        rows = [
            np.where(ignored, extent, index % max(extent, 1))
            for index, extent in zip(indices, extents, strict=True)
        ]
        numbers = np.full([n + (0 <= d - self.dim < len(rows)) for d, n in enumerate(shape)], -1)
        numbers[tuple(map(slice, shape))] = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        if not self.along:
            return np.asarray(numbers[(slice(None),) * self.dim + tuple(rows)])
        key = list(np.indices(rows[0].shape))
        key[self.dim] = rows[0]
        return numbers[tuple(key)]

    def read(self, table, *indices):
        return np.append(table, np.zeros(1, table.dtype))[self.places(table.shape, indices)]

    def write(self, how, table, updates, *indices):
        places = self.places(table.shape, indices)
        places, updates, made = places[places >= 0], updates[places >= 0], table.flatten()
        if how == "set":
            made[places] = updates
        elif how == "sum":
            made = made.astype(float) if is_float(made) else made
            np.add.at(made, places, updates)
        else:
            _keep_extremes(how, made, places, updates)
        return made.astype(table.dtype).reshape(table.shape)

    def pull_back(self, how, cotangent, table, updates, *indices):
        if how == "sum":
            return cotangent, self.read(cotangent, *indices)
        if how == "set":
            entries = 1 + np.arange(updates.size).reshape(updates.shape)
            last = self.write("set", np.zeros(table.shape, int), entries, *indices)
            kept, written = last == 0, self.read(last, *indices) == entries
        else:
            result = self.write(how, table, updates, *indices)
            kept, written = result == table, self.read(result, *indices) == updates
        share = cotangent / self.write("sum", 1.0 * kept, 1.0 * written, *indices)
        return kept * share, written * self.read(share, *indices)

    def text(self, spells_wrap=True):
        ignore = "" if self.ignore is None else f" ignore {self.ignore}"
        return f"dim {self.dim}{' wrap' * (self.wrap and spells_wrap)}{ignore}"


def _keep_extremes(how, made, places, updates):
    """numpy lets the order decide between the two zeros."""
    winner = 0.0 if how == "max" else -0.0
    has_winner = (made == 0) & (np.signbit(1.0 * made) == np.signbit(winner))
    has_winner[places[(updates == 0) & (np.signbit(1.0 * updates) == np.signbit(winner))]] = True
    (np.maximum if how == "max" else np.minimum).at(made, places, updates)
    zeros = made == 0
    made[zeros] = np.where(has_winner[zeros], winner, -winner)


def sums_of(array, dim, reverse=False):
    wide = widened(array) if array.dtype == BF16 else array
    wide = wide.astype({"e": "f", "f": "d"}.get(array.dtype.char, wide.dtype))
    order = (lambda x: np.flip(x, dim)) if reverse else (lambda x: x)
    sums = order(np.add.accumulate(order(wide), dim, dtype=wide.dtype))
    return brain(sums) if array.dtype == BF16 else sums.astype(array.dtype)


def order_of(array, dim, descending=False, first=None):
    array = widened(array) if array.dtype == BF16 else array
    if descending:
        backward = np.argsort(np.flip(array, dim), dim, kind="stable")
        order = array.shape[dim] - 1 - np.flip(backward, dim)
    else:
        order = np.argsort(array, dim, kind="stable")
    return order[(slice(None),) * dim + (slice(first),)]


class IndexingProgram(Program):
    def _spell(self, indices):
        self.indices.update(indices)
        return ", ".join(indices), ", ".join(map(self.type, indices))

    def read(self, table, indices, key):
        names, types = self._spell(indices)
        text = f"shard.{'take_along' if key.along else 'getitem'} {table}[{names}] "
        text += f"{key.text(key.along)} : {self.type(table)}, {types} -> $T"
        return self.apply(text, key.read, table, *indices)

    def write(self, how, table, indices, updates, key):
        names, types = self._spell(indices)
        text = f"shard.{'put_along' if key.along else 'index_put'} {how} {table}[{names}], "
        text += f"{updates} {key.text()} : $T, {types}, {self.type(updates)}"
        return self.apply(
            text,
            lambda *arrays: key.write(how, *arrays),
            *[table, updates, *indices],
            pullback=lambda *arrays: key.pull_back(how, *arrays),
        )

    def cumsum(self, name, dim, reverse=False):
        text = f"shard.cumsum {name} dim {dim} {'reverse' * reverse} : {self.type(name)} -> $T"
        return self.apply(
            text,
            lambda x: sums_of(x, dim, reverse),
            name,
            pullback=lambda cotangent, _: [sums_of(cotangent, dim, not reverse)],
        )

    def argsort(self, name, dim, descending=False):
        text = f"shard.argsort {name} dim {dim} {'descending' * descending}"
        return self.apply(
            f"{text} : {self.type(name)} -> $T", lambda x: order_of(x, dim, descending), name
        )

    def top_k(self, name, k, dim):
        """Gives the values and the positions."""
        positions = self.apply(name, lambda x: order_of(x, dim, True, k), name)
        values = self.apply(name, Key(dim, along=True).read, name, positions)
        types = f"{self.type(name)} -> {self.type(values)}, {self.type(positions)}"
        self.lines[-2:] = [f"{values}, {positions} = shard.top_k {k} {name} dim {dim} : {types}"]
        return values, positions
