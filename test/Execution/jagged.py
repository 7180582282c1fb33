"""The jagged exchange, with its numpy twin."""

from dataclasses import dataclass

import numpy as np
from harness import PerRank


@dataclass
class Exchange:
    """One op with its inputs on each rank, and what numpy makes of it."""

    features: list
    lengths: PerRank
    values: PerRank
    weights: PerRank | None = None
    capacity: int | None = None
    rows: list | None = None
    offset_type: type = np.int64
    axes: str = "x"
    groups: list | None = None

    @staticmethod
    def random(features, samples, extent, types=(np.int64, np.int64), weights=None, **options):
        ranks = np.size(options.get("groups") or features)
        rng = np.random.default_rng(extent)
        lengths = rng.integers(4, size=(ranks, sum(features), samples))
        # One rank brings nothing, and the rest of the values is out of any range.
        lengths[1:2] = 0
        values = np.full((ranks, extent), -7)
        rows = options.get("rows", [2**31] * sum(features))
        for brought, ids in zip(lengths, values, strict=True):
            ids[: brought.sum()] = rng.integers(np.repeat(rows, brought.sum(1)))
        scales = weights and PerRank(rng.integers(1, 99, values.shape).astype(weights))
        typed = PerRank(lengths.astype(types[0])), PerRank(values.astype(types[1]))
        return Exchange(features, *typed, scales, **options)

    def inputs(self):
        return [self.lengths, self.values, *([self.weights] if self.weights else [])]

    def wanted(self):
        found = {}
        for group in self.groups or [range(len(self.features))]:
            for rank, end, count in zip(
                group, np.cumsum(self.features), self.features, strict=True
            ):
                found[rank] = self._received(group, range(end - count, end))
        return [PerRank(parts) for parts in zip(*map(found.get, sorted(found)), strict=True)]

    def _received(self, group, owned):
        extent = len(self.values[0])
        room = len(group) * min(extent, extent if self.capacity is None else self.capacity)
        ids = np.full(room, -1, self.values[0].dtype)
        weights = np.zeros(room, self.weights[0].dtype) if self.weights else None
        offsets = [0]
        for feature in owned:
            first_row = sum(self.rows[owned[0] : feature]) if self.rows else 0
            for sender in group:
                lengths, filled = self.lengths[sender], offsets[-1]
                sent = slice(lengths[:feature].sum(), lengths[: feature + 1].sum())
                offsets += list(filled + np.cumsum(lengths[feature]))
                ids[filled : offsets[-1]] = self.values[sender][sent] + first_row
                if self.weights:
                    weights[filled : offsets[-1]] = self.weights[sender][sent]
        return [np.array(offsets, self.offset_type), ids, *([weights] if self.weights else [])]

    def text(self, operands):
        words = [f"shard.jagged_all_to_all {operands[0]}, {operands[1]}"]
        words += [f"weights {operands[2]}"] if self.weights else []
        words += [f"on @m[{self.axes}] features = {self.features}"]
        words += [] if self.capacity is None else [f"capacity = {self.capacity}"]
        return " ".join(words + ([f"rows = {self.rows}"] if self.rows else []))
