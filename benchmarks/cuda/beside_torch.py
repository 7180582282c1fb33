"""Adds PyTorch's times to the table of cuda-kernels-benchmark, for the same shapes on GPU 0.

`take` is set beside `index_select`, and `sort+accumulate` beside `index_add_`. The latter adds in
f32 with atomics, so unlike ours its sums differ from run to run.

usage: beside_torch.py TABLE_FILE
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

CALLS_PER_BATCH = 20
BATCHES = 5


def microseconds(issue: Callable[[], object]) -> float:
    """Measures as the C++ benchmark does."""
    issue()
    torch.cuda.synchronize()
    batches = []
    for _ in range(BATCHES):
        start = time.perf_counter()
        for _ in range(CALLS_PER_BATCH):
            issue()
        torch.cuda.synchronize()
        batches.append((time.perf_counter() - start) * 1e6 / CALLS_PER_BATCH)
    return statistics.median(batches)


def time_counterpart(kernel: str, pattern: str, row_bytes: int, rows: int) -> float:
    table = torch.zeros(rows, row_bytes // 4, device="cuda")
    entries = torch.zeros(rows // 2, row_bytes // 4, device="cuda")
    index = torch.randint(rows, (rows // 2,), dtype=torch.int32, device="cuda")
    if pattern == "hot":
        index[1::2] = 0
    if kernel == "take":
        return microseconds(lambda: torch.index_select(table, 0, index, out=entries))
    return microseconds(lambda: table.index_add_(0, index, entries))


def main(table_file: str) -> None:
    header, *lines = Path(table_file).read_text().splitlines()
    print(f"{header} {'torch_us':>10}")
    for line in lines:
        kernel, pattern, row_bytes, rows, *_ = line.split()
        if kernel in ("take", "sort+accumulate"):
            line += f" {time_counterpart(kernel, pattern, int(row_bytes), int(rows)):10.1f}"
        print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
