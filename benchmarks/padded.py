"""Times the padded strategy beside the same algorithm in PyTorch, and prints a Markdown table.

Needs numpy and a CPU build of PyTorch. docs/performance.md gives the method.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from torch_padded import time_torch
from workloads import WORKLOADS, Array, Workload

RANKS = 2
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(RANKS)]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo"]

PROGRAM = """
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>

func.func @gather(%table: {table} {placed}, %index: {index} {placed}) -> {rows} {{
  %rows = shard.getitem %table[%index] : {table}, {index} -> {rows}
  return %rows : {rows}
}}

func.func @adjoint(%index: {index} {placed}, %gradient: {rows} {placed}) -> ({table} {placed}) {{
  %zeros = arith.constant dense<0.0> : {table}
  %sums = shard.index_add %zeros[%index], %gradient dim 0 : {table}, {index}, {rows}
  return %sums : {table}
}}
"""

# Title, entry, accumulator, inputs and wanted output, in the order of time_torch's figures.
STEPS = [
    ("gather", "gather", "f64", ("table", "index"), "gathered"),
    ("adjoint", "adjoint", "f64", ("index", "gradient"), "summed"),
    ("adjoint, f32 sums", "adjoint", "f32", ("index", "gradient"), "summed"),
]


def write_files(workload: Workload, folder: Path) -> None:
    def type_of(array: Array, element: str) -> str:
        return f"tensor<{'x'.join(map(str, array.shape))}x{element}>"

    program = PROGRAM.format(
        table=type_of(workload.table, "f32"),
        index=type_of(workload.index, "i64"),
        rows=type_of(workload.gradient, "f32"),
        placed="{shard.sharding = #rows}",
    )
    (folder / "program.mlir").write_text(program)
    for name in ("table", "index", "gradient"):
        np.save(folder / f"{name}.npy", getattr(workload, name))
    np.save(folder / "gathered.npy", workload.gathered())
    np.save(folder / "summed.npy", workload.summed())


def time_ours(launch: list[str], folder: Path, calls: int, compile_ms: list[float]) -> list[float]:
    times = []
    for _, entry, accumulator, inputs, wanted in STEPS:
        command = [*launch, "program.mlir", "--entry", entry, "--accumulator", accumulator]
        command += ["--strategy", "padded", "--repeat", str(calls), "--stats", "stats.json"]
        command += [f"--input={name}.npy" for name in inputs]
        subprocess.run([*command, "--output", "out.npy"], check=True, cwd=folder)
        if not np.array_equal(np.load(folder / "out.npy"), np.load(folder / f"{wanted}.npy")):
            raise AssertionError(f"ShardRoute's {entry} differs from numpy's")
        (folder / "out.npy").unlink()
        stats = json.loads((folder / "stats.json").read_text())
        times.append(stats["median_us"])
        compile_ms.append(stats["compile_ms"])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--tool", type=Path, default=Path("build/bin/shard-run"))
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the best of these")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads {sorted(unknown)}; choose from {list(WORKLOADS)}")
    tool = str(options.tool.resolve())

    compile_ms: list[float] = []
    print("| Workload | Step | PyTorch, µs | Threads, µs | Speed-up | MPI, µs | Speed-up |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.workloads or WORKLOADS:
        workload = WORKLOADS[name]()
        calls = workload.timed_calls
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            write_files(workload, folder)
            rounds = [
                [
                    time_torch(folder, RANKS, calls),
                    time_ours([tool, "--ranks", str(RANKS)], folder, calls, compile_ms),
                    time_ours([*MPIRUN, tool, "--backend", "mpi"], folder, calls, compile_ms),
                ]
                for _ in range(options.rounds)
            ]
        for (title, *_), (theirs, threads, mpi) in zip(STEPS, np.min(rounds, 0).T, strict=True):
            print(
                f"| {name} | {title} | {theirs:,.0f} | {threads:,.0f} | {theirs / threads:.1f} "
                f"| {mpi:,.0f} | {theirs / mpi:.1f} |",
                flush=True,
            )
    print(f"\nCompiling: median {np.median(compile_ms):.0f} ms, longest {max(compile_ms):.0f} ms")


if __name__ == "__main__":
    main()
