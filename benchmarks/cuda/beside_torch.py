"""Times the index ops on one GPU, beside a copy and PyTorch's ops.

The table is f32, and half as many rows are asked for as it has. `copy` moves as many bytes as those
rows have. `torch` is PyTorch's fastest spelling, and `repeatable` its deterministic one: like ours,
that gives the same bits in every run. Each result is compared with PyTorch's before it is timed.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from torch.profiler import profile

ROW_BYTES = (12, 64, 512, 4096)
IDS_PER_BAG = 16
BATCHES = 5

Call = Callable[[], object]

GATHER = """func.func @main(%table: tensor<?x?xf32> CUT, %ids: tensor<?xi64> CUT)
    -> tensor<?x?xf32> {
  %rows = shard.getitem %table[%ids] : tensor<?x?xf32>, tensor<?xi64> -> tensor<?x?xf32>
  return %rows : tensor<?x?xf32>
}"""
SCATTER_ADD = """func.func @main(%table: tensor<?x?xf32> DONATED, %ids: tensor<?xi64> CUT,
                %rows: tensor<?x?xf32> CUT) -> tensor<?x?xf32> {
  %sums = shard.index_add %table[%ids], %rows dim 0
      : tensor<?x?xf32>, tensor<?xi64>, tensor<?x?xf32>
  return %sums : tensor<?x?xf32>
}"""
POOLED = """func.func @main(%table: tensor<?x?xf32> CUT, %ids: tensor<?x?xi64> CUT)
    -> tensor<?x?xf32> {
  %pooled = shard.embedding_bag sum %table[%ids]
      : tensor<?x?xf32>, tensor<?x?xi64> -> tensor<?x?xf32>
  return %pooled : tensor<?x?xf32>
}"""


@dataclass
class Contest:
    name: str
    ours: Call
    theirs: list[Call]
    is_repeatable: bool = True
    """Whether PyTorch's spellings are."""


def planned(function: str, result: Tensor, *inputs: Tensor) -> Call:
    cut = "shard.sharding = #shard.sharding<@m, [shard(0)]>"
    text = function.replace("CUT", f"{{{cut}}}").replace("DONATED", f"{{{cut}, shard.donate}}")
    program = shardroute.Program(f"shard.mesh @m [x = ?]\n{text}")
    world = sr.world(device=result.device)
    plan = shardroute.compile(world, program, [each.shape for each in inputs]).prepare()
    return lambda: plan.run(*inputs, out=[result], wait=False)[0]


def contests(table: Tensor, ids: Tensor) -> Iterator[Contest]:
    """The table holds small whole numbers, so that sums are exact in any order."""

    def checked(ours: Call, wanted: Tensor) -> Call:
        found = ours()
        sr.check()
        if not isinstance(found, Tensor) or not torch.equal(found, wanted):
            raise AssertionError(f"ours differs from PyTorch's on a table of {list(table.shape)}")
        return ours

    rows = table[ids]
    out = torch.empty_like(rows)
    theirs: list[Call] = [lambda: torch.index_select(table, 0, ids, out=out), lambda: table[ids]]
    yield Contest("gather", checked(planned(GATHER, out, table, ids), rows), theirs)

    sums = table.clone()
    ours = checked(planned(SCATTER_ADD, sums, sums, ids, rows), table.index_add(0, ids, rows))
    yield Contest("scatter-add", ours, [lambda: sums.index_add_(0, ids, rows)], False)

    bags = ids.view(-1, IDS_PER_BAG)
    pool = partial(F.embedding_bag, bags, table, mode="sum")
    yield Contest("pooled", checked(planned(POOLED, pool().zero_(), table, bags), pool()), [pool])


def family(table: Tensor, ids: Tensor) -> Iterator[Contest]:
    """The other index ops. Only results that PyTorch defines are compared."""
    rows, distinct = table[ids], ids.unique()
    elements = ids[torch.randint(len(ids), rows.shape, device=ids.device)]
    values = torch.rand_like(table).T.contiguous()
    calls: dict[str, tuple[Any, ...]] = {
        "gather": (table, 0, elements),
        "scatter_add_": (table, 0, elements, rows),
        "index_copy_": (table, 0, distinct, rows[: len(distinct)]),
        "index_reduce_": (table, 0, ids, rows + 1, "amax"),
        "topk": (values, 8),
        "cumsum": (table.T.contiguous(), 1),
        "argsort": (values,),
    }
    for name, (first, *rest) in calls.items():
        options = {"stable": True} if name == "argsort" else {}
        ours, theirs = (
            partial(getattr(module, name), first.clone(), *rest, **options)
            for module in (sr, Tensor)
        )
        found, wanted = (call()[0] if name == "topk" else call() for call in (ours, theirs))
        sr.check()
        torch.testing.assert_close(found, wanted, rtol=1e-4, atol=0)
        yield Contest(name, ours, [theirs])


def small_calls(table: Tensor, ids: Tensor) -> Iterator[Contest]:
    """The functions of `shardroute.torch`, which allocate their results."""
    rows, bags = table[ids], ids.view(-1, IDS_PER_BAG)
    yield Contest("getitem", lambda: sr.getitem(table, ids), [lambda: table[ids]])
    yield Contest(
        "index_add",
        lambda: sr.index_add(table, 0, ids, rows),
        [lambda: table.index_add(0, ids, rows)],
    )
    yield Contest(
        "embedding_bag",
        lambda: sr.embedding_bag(bags, table),
        [lambda: F.embedding_bag(bags, table)],
    )


class Bench:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def inputs(self, rows: int, row_bytes: int, pattern: str) -> tuple[Tensor, Tensor]:
        """Skewed ids follow Zipf's law, with the hot rows spread over the table."""
        count = rows // 2 // IDS_PER_BAG * IDS_PER_BAG
        table = torch.randint(4, (rows, row_bytes // 4), device=self.device, dtype=torch.float32)
        if pattern == "uniform":
            return table, torch.randint(rows, (count,), device=self.device)
        ranking = rows ** torch.rand(count, device=self.device, dtype=torch.float64)
        return table, torch.randperm(rows, device=self.device)[ranking.long() - 1]

    def batch(self, call: Call, calls: int) -> tuple[float, float]:
        """The microseconds for each call: until the device is done, and until the host is."""
        start = time.perf_counter()
        for _ in range(calls):
            call()
        issued = time.perf_counter()
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / calls, (issued - start) * 1e6 / calls

    def time(self, call: Call) -> tuple[float, float]:
        """Medians. A batch takes about 10 ms, and is too short to fill the queue of launches."""
        self.batch(call, 1)
        calls = min(max(int(10_000 / self.batch(call, 1)[0]), 1), 40)
        whole, host = zip(*(self.batch(call, calls) for _ in range(BATCHES)), strict=True)
        return statistics.median(whole), statistics.median(host)

    def time_repeatable(self, call: Call) -> float:
        torch.use_deterministic_algorithms(True)
        try:
            return self.time(call)[0]
        finally:
            torch.use_deterministic_algorithms(False)

    def launches(self, call: Call) -> int:
        """Kernels, copies and fills."""
        self.batch(call, 1)
        with profile() as profiler:
            self.batch(call, 1)
        return sum(event.device_type.name == "CUDA" for event in profiler.events())


def print_row(*cells: object) -> None:
    print(" ".join(f"{c:>13.1f}" if isinstance(c, float) else f"{c:>13}" for c in cells))


def compare_large(bench: Bench, table_bytes: int) -> None:
    names = "us", "host_us", "of_copy", "torch_us", "of_torch", "repeatable_us"
    print_row("op", "ids", "row_bytes", *names)
    for row_bytes in ROW_BYTES:
        for pattern in ("uniform", "skewed"):
            table, ids = bench.inputs(table_bytes // row_bytes, row_bytes, pattern)
            copied = table[: len(ids)]
            copy, _ = bench.time(partial(torch.empty_like(copied).copy_, copied))
            for contest in contests(table, ids):
                ours, host = bench.time(contest.ours)
                theirs = min(bench.time(call)[0] for call in contest.theirs)
                same = theirs if contest.is_repeatable else bench.time_repeatable(contest.theirs[0])
                ratios = f"{copy / ours:.0%}", theirs, f"{ours / theirs:.2f}x"
                print_row(contest.name, pattern, row_bytes, ours, host, *ratios, same)
            sr.check()


def compare_family(bench: Bench, table_bytes: int) -> None:
    print()
    print_row("op", "row_bytes", "us", "torch_us", "of_torch")
    for row_bytes in (64, 4096):
        for contest in family(*bench.inputs(table_bytes // row_bytes, row_bytes, "uniform")):
            ours, theirs = bench.time(contest.ours)[0], bench.time(contest.theirs[0])[0]
            print_row(contest.name, row_bytes, ours, theirs, f"{ours / theirs:.2f}x")


def compare_small(bench: Bench) -> None:
    table, ids = bench.inputs(1024, 64, "uniform")
    print()
    print_row("call", "us", "host_us", "torch_us", "torch_host_us")
    for contest in small_calls(table, ids):
        print_row(contest.name, *bench.time(contest.ours), *bench.time(contest.theirs[0]))


def count_launches(bench: Bench, table_bytes: int) -> None:
    """Last, since every launch is slower once the profiler has run."""
    print()
    print_row("op", "row_bytes", "launches", "torch")
    for row_bytes in ROW_BYTES:
        for contest in contests(*bench.inputs(table_bytes // row_bytes, row_bytes, "uniform")):
            counts = map(bench.launches, (contest.ours, contest.theirs[0]))
            print_row(contest.name, row_bytes, *counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    parser.add_argument("--mib", type=int, default=1024, help="of the table; default: %(default)s")
    options = parser.parse_args()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    torch.manual_seed(0)
    is_gpu = options.device.type == "cuda"
    name = torch.cuda.get_device_name(options.device) if is_gpu else "The CPU, and no GPU"
    print(f"{name}; PyTorch {torch.__version__}; a table of {options.mib} MiB")
    bench = Bench(options.device)
    compare_large(bench, options.mib << 20)
    compare_family(bench, options.mib << 18)
    compare_small(bench)
    count_launches(bench, options.mib << 20)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
