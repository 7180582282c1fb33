"""`top_k`, `cumsum` and `argsort` on one rank, beside PyTorch on one thread."""

import importlib.util
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import report
from case import save
from processes import BenchmarkError, output_of
from rounds import best_of
from settings import Settings
from workloads import Array

CALLS = 9


@dataclass(frozen=True)
class Job:
    op: str
    lines: int
    extent: int
    k: int = 0

    def program(self) -> str:
        given, kept = (
            f"tensor<{self.lines}x{self.extent}xf32>",
            f"{self.lines}x{self.k or self.extent}",
        )
        types = {
            "top_k": [f"tensor<{kept}xf32>", f"tensor<{kept}xi64>"],
            "cumsum": [given],
            "argsort": [f"tensor<{kept}xi64>"],
        }[self.op]
        names, results = ", ".join(["%a", "%b"][: len(types)]), ", ".join(types)
        return f"""func.func @main(%x: {given}) -> ({results}) {{
  {names} = shard.{self.op} {self.k or ""} %x dim 1 : {given} -> {results}
  return {names} : {results}
}}"""


JOBS = [
    Job("top_k", 65_536, 64, k=2),
    Job("top_k", 128, 32_768, k=50),
    Job("cumsum", 1, 4_194_304),
    Job("cumsum", 4_096, 1_024),
    Job("argsort", 1, 1_048_576),
    Job("argsort", 4_096, 256),
]


class InPyTorch:
    """It writes to tensors that it is given, as shard-run does."""

    def __init__(self, job: Job, numbers: Array) -> None:
        import torch

        torch.set_num_threads(1)
        given = torch.from_numpy(numbers)
        values = torch.empty(job.lines, job.k or job.extent)
        both = values, torch.empty_like(values, dtype=torch.int64)
        calls: dict[str, Callable[[], object]] = {
            "top_k": lambda: torch.topk(given, job.k, 1, out=both),
            "cumsum": lambda: torch.cumsum(given, 1, out=values),
            "argsort": lambda: torch.sort(given, stable=True, dim=1, out=both),
        }
        self.call = calls[job.op]
        self.call()
        self.first_result = both[job.op == "argsort"].numpy().copy()

    def time(self) -> float:
        times = []
        for _ in range(CALLS):
            start = time.perf_counter()
            self.call()
            times.append(1e6 * (time.perf_counter() - start))
        return statistics.median(times)


def compare(settings: Settings, job: Job, folder: Path) -> dict[str, float]:
    numbers = np.random.default_rng(0).standard_normal((job.lines, job.extent), np.float32)
    save(folder / "x.npy", numbers)
    (folder / "p.mlir").write_text(job.program())
    command: list[str | Path] = [settings.tool, folder / "p.mlir", "--input", folder / "x.npy"]
    outputs = [f"--output={folder}/{name}.npy" for name in ("ab" if job.k else "a")]
    output_of([*command, *outputs])
    peer = InPyTorch(job, numbers)
    if not np.array_equal(np.load(folder / "a.npy"), peer.first_result):
        raise BenchmarkError(f"the result of {job} differs from PyTorch's")

    def ours() -> float:
        output_of([*command, "--repeat", str(CALLS), "--stats", folder / "stats.json"])
        return float(json.loads((folder / "stats.json").read_text())["median_us"])

    return best_of(settings.rounds, {"ours": ours, "peer": peer.time})


def run(settings: Settings) -> None:
    if not importlib.util.find_spec("torch"):
        return
    rows = []
    for full in JOBS:
        job = Job(full.op, -(-full.lines // settings.shrink), full.extent, full.k)
        report.progress(f"{job.op} of {job.lines} lines")
        with TemporaryDirectory() as folder:
            times = compare(settings, job, Path(folder))
        name = f"`{job.op}`" + (f", k = {job.k}" if job.k else "")
        figures = [
            *map(report.microseconds, times.values()),
            report.ratio(times["ours"] / times["peer"]),
        ]
        rows.append([name, f"{job.lines:,} x {job.extent:,}", *figures])
    report.paragraph("## Along a line")
    report.table(["Op", "Lines of f32"], ["ShardRoute, µs", "PyTorch, µs", "Ratio"], rows)
