"""Runs one step of a case through shard-run."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from case import Case
from processes import BenchmarkError, mpirun, output_of
from workloads import Workload

PROGRAM = """
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>
!table = tensor<{rows}x{width}xf32>
!index = tensor<{positions}xi64>
!rows = tensor<{positions}x{width}xf32>

func.func @gather(%table: !table {{shard.sharding = #rows}}, %index: !index {{{index}}}) -> !rows {{
  %rows = shard.getitem %table[%index] : !table, !index -> !rows
  return %rows : !rows
}}

func.func @adjoint(%index: !index {{{index}}}, %gradient: !rows {{shard.sharding = #rows}})
    -> (!table {{shard.sharding = #rows}}) {{
  %zeros = arith.constant dense<0.0> : !table
  %sums = shard.index_add %zeros[%index], %gradient dim 0 : !table, !index, !rows
  return %sums : !table
}}

func.func @update(%table: !table {{shard.sharding = #rows, shard.donate}},
                  %index: !index {{{index}}}, %gradient: !rows {{shard.sharding = #rows}})
    -> (!table {{shard.sharding = #rows}}) {{
  %sums = shard.index_add %table[%index], %gradient dim 0 : !table, !index, !rows
  return %sums : !table
}}
"""

INPUTS = {
    "gather": ["table", "index"],
    "adjoint": ["index", "gradient"],
    "update": ["table", "index", "gradient"],
}
STRATEGIES = ["padded", "bucketed", "planned", "direct", "all_gather"]


def strategies_for(workload: Workload) -> list[str]:
    return [name for name in STRATEGIES if name != "planned" or workload.invariant]


@dataclass(frozen=True)
class Figures:
    """Each is the largest of any rank."""

    microseconds: float
    bytes_sent: int
    workspace_bytes: int


@dataclass
class ShardRun:
    tool: Path
    case: Case
    step: str
    backend: str = "threads"
    strategy: str = "auto"
    ranks: int = 2
    flags: tuple[str, ...] = ()
    _checked: bool = False

    def time(self) -> float:
        return self.run(self.case.workload.timed_calls).microseconds

    def run(self, calls: int) -> Figures:
        """The first run gives no figures unless its result equals numpy's."""
        stats, output = self.case.folder / "stats.json", self.case.folder / "output.npy"
        command = [*self._command(), "--repeat", str(calls), "--stats", str(stats)]
        if self._checked:
            output_of(command)
        else:
            output_of([*command, "--output", output])
            if not np.array_equal(np.load(output, mmap_mode="r"), self.case.tensor(self.step)):
                raise BenchmarkError(f"the result differs from numpy's: {' '.join(command)}")
            output.unlink()
            self._checked = True
        found = json.loads(stats.read_text())
        return Figures(
            found["median_us"],
            max(rank["bytes_sent"] for rank in found["ranks"]),
            max(rank["workspace_bytes"] for rank in found["ranks"]),
        )

    def chosen_strategy(self) -> str:
        explanation = output_of([*self._command(), "--explain"])
        return str(re.findall(r"by the strategy (\w+)", explanation)[0])

    def _command(self) -> list[str]:
        command = mpirun(self.ranks) if self.backend == "mpi" else []
        command += [str(self.tool), str(self._program()), "--entry", self.step, *self.flags]
        command += ["--backend", self.backend, "--ranks", str(self.ranks)]
        command += ["--strategy", self.strategy]
        return command + [f"--input={self.case.file(name)}" for name in INPUTS[self.step]]

    def _program(self) -> Path:
        workload, path = self.case.workload, self.case.folder / "program.mlir"
        text = PROGRAM.format(
            rows=workload.rows,
            width=workload.width,
            positions="x".join(map(str, workload.index.shape)),
            index="shard.sharding = #rows" + (", shard.invariant" if workload.invariant else ""),
        )
        path.write_text(text)
        return path
