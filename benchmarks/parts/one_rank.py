"""The CPU time in which a process compiles its own rank of 4,096."""

from pathlib import Path
from tempfile import TemporaryDirectory

import report
from processes import output_of
from settings import Settings
from wide_programs import RANKS, WideProgram, all_programs

# One with neighbours on both sides along every axis.
RANK = 1365


def milliseconds(settings: Settings, program: WideProgram, target: str) -> str:
    if program.strategy == "direct":
        if target == "cuda":
            return report.NOT_APPLICABLE
        target = "shared"
    with TemporaryDirectory() as folder:
        source = Path(folder, "p.mlir")
        source.write_text(program.text)
        command = [str(settings.tool.with_name("compile-one-rank")), target, str(RANKS), str(RANK)]
        command += [program.strategy, "vjp" if program.gradients else "no-vjp", str(source)]
        times = [float(output_of([*command, *program.shapes])) for _ in range(settings.rounds)]
    return f"{min(times):,.0f}"


def run(settings: Settings) -> None:
    rows = []
    for name, program in all_programs().items():
        report.progress(f"one rank of {name}")
        times = [milliseconds(settings, program, target) for target in ("cpu", "cuda")]
        rows.append([name, "yes" if program.gradients else "no", *times])
    report.paragraph(f"## Compiling one rank of {RANKS:,}")
    report.table(["Program", "Gradients"], ["CPU, ms", "CUDA, ms"], rows)
