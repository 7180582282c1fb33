"""Pooled lookups for a Program, each beside its numpy twin."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from harness import Program


@dataclass
class Bags:
    """The names of an op's operands."""

    index: str
    lengths: str | None = None
    offsets: str | None = None
    weights: str | None = None
    ignore: int | None = None

    def optional(self):
        names = {key: getattr(self, key) for key in ("lengths", "offsets", "weights")}
        return {key: name for key, name in names.items() if name}

    def contents(self, index, *optional):
        """For each bag: where its ids are in the flat index, those ids, and their weights."""
        given = dict(zip(self.optional(), optional, strict=True))
        places = np.arange(index.size).reshape(index.shape)
        if self.offsets:
            rows = zip(*np.atleast_2d(places, given["offsets"]), strict=True)
            places = [row[begin:end] for row, offsets in rows for begin, end in pairwise(offsets)]
        elif self.lengths:
            places = [row[:length] for row, length in zip(places, given["lengths"], strict=True)]
        weights = given.get("weights", np.ones(index.shape)).astype(float)
        for place in places:
            place = place[index.flat[place] != self.ignore]
            yield place, index.flat[place], weights.flat[place][:, None]


def _pooled(mode, rows, contents):
    pooled = [
        getattr(rows[ids] * weights, mode)(0) if len(ids) else np.zeros(rows.shape[1])
        for _, ids, weights in contents
    ]
    return np.reshape(pooled, (len(pooled), rows.shape[1]))


def _spread(mode, sums, contents, addends, rows=None):
    """Adds each bag's addend to the rows that it names. For `max`, to the first greatest."""
    for (_, ids, shares), addend in zip(contents, addends, strict=True):
        if mode == "max" and len(ids):
            shares = np.arange(len(ids))[:, None] == rows[ids].argmax(0)
        np.add.at(sums, ids, addend * shares / (1 if mode == "sum" else shares.sum(0)))
    return sums


def _weight_gradients(index, contents, rows, pooled):
    products = np.zeros(index.shape)
    for (place, ids, _), row in zip(contents, pooled, strict=True):
        products.flat[place] = rows[ids] @ row
    return products


class PoolingProgram(Program):
    def _pooling_op(self, name, function, pullback, table, addends, bags):
        optional = bags.optional()
        text = f"shard.{name} {table}[{bags.index}]{''.join(f', {rows}' for rows in addends)}"
        text += "".join(f" {key} {operand}" for key, operand in optional.items())
        types = ", ".join(map(self.type, [table, bags.index, *addends, *optional.values()]))
        self.indices.update(filter(None, [bags.lengths, bags.offsets]))
        text += f"{self._ignore(bags.ignore)} : {types} -> $T"
        operands = [table, *addends, bags.index, *optional.values()]
        dtype = self.values[table].dtype
        return self.apply(text, function, *operands, dtype=dtype, pullback=pullback)

    def bag(self, mode, table, bags):
        def function(rows, *named):
            return _pooled(mode, rows, bags.contents(*named))

        def pullback(cotangent, rows, *named):
            contents = list(bags.contents(*named))
            of_rows = _spread(mode, np.zeros(rows.shape), contents, cotangent, rows)
            return of_rows, *[_weight_gradients(named[0], contents, rows, cotangent)] * len(named)

        return self._pooling_op(f"embedding_bag {mode}", function, pullback, table, [], bags)

    def bag_add(self, mode, table, bags, addends):
        def function(rows, terms, *named):
            return _spread(mode, rows.astype(float), bags.contents(*named), terms)

        def pullback(cotangent, _, terms, *named):
            contents = list(bags.contents(*named))
            of_weights = _weight_gradients(named[0], contents, cotangent, terms)
            return cotangent, _pooled(mode, cotangent, contents), *[of_weights] * len(named)

        name = f"embedding_bag_add {mode}"
        return self._pooling_op(name, function, pullback, table, [addends], bags)
