"""Single index ops on a table that is cut by rows. A write is in place."""

from dataclasses import dataclass

import numpy as np
from models import Model
from workloads import Array

ROWS, WIDTH, ENTRIES = 1_000_000, 32, 131_072


@dataclass(frozen=True)
class IndexOp:
    combiner: str = ""
    """Empty for a read."""
    is_along: bool = False
    indices: int = 1

    def _program(self, types: list[str], result: str) -> str:
        cut = "shard.sharding = #shard.sharding<@m, [shard(0)]>"
        marks = [cut + ", shard.donate" * bool(self.combiner), *[cut] * (len(types) - 1)]
        arguments = [f"%a{n}: {types[n]} {{{mark}}}" for n, mark in enumerate(marks)]
        reads, writes = ("take_along", "put_along") if self.is_along else ("getitem", "index_put")
        operands = f"%a0[{', '.join(f'%a{n + 1}' for n in range(self.indices))}]"
        if self.combiner:
            operands += f", %a{len(types) - 1}"
            op = f"{writes} {self.combiner} {operands} dim 0 : {', '.join(types)}"
        else:
            op = f"{reads} {operands} dim 0 : {', '.join(types)} -> {result}"
        return f"""shard.mesh @m [x = ?]
func.func @main({", ".join(arguments)}) -> ({result} {{{cut}}}) {{
  %r = shard.{op}
  return %r : {result}
}}"""

    def model(self, shrink: int) -> Model:
        """The entries of a `set` are distinct, since the peers would let any of them win."""
        rng, rows, entries = np.random.default_rng(0), ROWS // shrink, ENTRIES // shrink
        table = rng.integers(99, size=(rows, WIDTH)).astype(np.float32)
        shape = (entries // 8, WIDTH) if self.is_along else (entries,)
        indices = [rng.choice(rows, shape, replace=self.combiner != "set")]
        indices += [rng.integers(WIDTH, size=shape)] * (self.indices - 1)
        key = (*indices, np.arange(WIDTH)) if self.is_along else tuple(indices)
        inputs: list[Array] = [table, *indices]
        result = table[key]
        if self.combiner:
            inputs.append(rng.integers(99, size=result.shape).astype(np.float32))
            result = table.copy()
            if self.combiner == "set":
                result[key] = inputs[-1]
            else:
                (np.add if self.combiner == "sum" else np.maximum).at(result, key, inputs[-1])
        *types, result_type = (
            f"tensor<{'x'.join(map(str, x.shape))}x{x.dtype.kind}{8 * x.itemsize}>"
            for x in (*inputs, result)
        )
        return Model(
            self._program(types, result_type),
            (),
            inputs,
            [result],
            9,
            ("jax_models", "torch_index_ops"),
        )


INDEX_OPS = {
    "take_along": IndexOp(is_along=True),
    "getitem, two indices": IndexOp(indices=2),
    "index_put set": IndexOp("set"),
    "index_put max": IndexOp("max"),
    "put_along sum": IndexOp("sum", is_along=True),
    "put_along set": IndexOp("set", is_along=True),
}
