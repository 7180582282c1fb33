"""Times an index op on DTensors: `torch_index_ops FOLDER OP CALLS`."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from index_ops import INDEX_OPS, IndexOp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

from peers.torch_ranks import RANKS, median_seconds, require_on_all_ranks, run_ranks


def spelled(op: IndexOp, table: Any, *rest: Any) -> Any:
    """A write is in place."""
    if not op.combiner:
        return table.gather(0, *rest) if op.is_along else table[rest]
    if op.is_along:
        return (table.scatter_ if op.combiner == "set" else table.scatter_add_)(0, *rest)
    if op.combiner == "set":
        return table.index_put_(rest[:1], rest[1])
    return table.index_reduce_(0, *rest, "amax")


def _time_variants(folder: Path, op: IndexOp, calls: int) -> Iterator[str]:
    mesh = init_device_mesh("cpu", (RANKS,))

    def load(path: Path) -> Any:
        return distribute_tensor(torch.tensor(np.load(path)), mesh, [Shard(0)], src_data_rank=None)

    def by_dtensor(*given: Any) -> Any:
        return spelled(op, *given).redistribute(placements=[Shard(0)]).to_local()

    def assembled(table: Any, *rest: Any) -> Any:
        if not op.combiner:
            return spelled(op, table.full_tensor(), *(each.to_local() for each in rest))
        whole = spelled(op, *(each.full_tensor() for each in (table, *rest)))
        return (
            table.from_local(whole, mesh, [Replicate()])
            .redistribute(placements=[Shard(0)])
            .to_local()
        )

    wanted = load(folder / "result0.npy").to_local()
    variants: dict[str, Callable[..., Any]] = {"dtensor": by_dtensor, "assembled": assembled}
    for variant, function in variants.items():
        call = partial(function, *map(load, sorted(folder.glob("input*.npy"))))
        try:
            require_on_all_ranks(torch.equal(call(), wanted))
        except (RuntimeError, ValueError):
            # DTensor has no rule for it, or a wrong one.
            continue
        yield f"{variant} {1e6 * median_seconds(call, min(calls, 3))}"


if __name__ == "__main__":
    run_ranks(partial(_time_variants, Path(sys.argv[1]), INDEX_OPS[sys.argv[2]], int(sys.argv[3])))
