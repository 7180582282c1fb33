"""The CPU time in which a process compiles its own rank of 4,096."""

from pathlib import Path
from tempfile import TemporaryDirectory

import report
from processes import output_of
from settings import Settings
from wide_programs import RANKS, WideProgram, all_programs

# One at the ends of the tensors, and one with neighbours on both sides along every axis.
SAMPLED_RANKS = (0, 1365)


def milliseconds(settings: Settings, program: WideProgram, target: str) -> str:
    if program.strategy == "direct":
        if target == "cuda":
            return report.NOT_APPLICABLE
        target = "shared"
    with TemporaryDirectory() as folder:
        source = Path(folder, "p.mlir")
        source.write_text(program.text)
        tool = str(settings.tool.with_name("compile-one-rank"))
        options = [program.strategy, "vjp" if program.gradients else "no-vjp", str(source)]
        times = []
        for rank in SAMPLED_RANKS:
            command = [tool, target, str(RANKS), str(rank), *options, *program.shapes]
            times.append(min(float(output_of(command)) for _ in range(settings.rounds)))
    return " / ".join(f"{time:,.0f}" for time in times)


def run(settings: Settings) -> None:
    rows = []
    for name, program in all_programs().items():
        report.progress(f"one rank of {name}")
        times = [milliseconds(settings, program, target) for target in ("cpu", "cuda")]
        rows.append([name, "yes" if program.gradients else "no", *times])
    report.paragraph(f"## Compiling one rank of {RANKS:,}")
    report.table(["Program", "Gradients"], ["CPU, ms", "CUDA, ms"], rows)
