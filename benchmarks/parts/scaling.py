"""How time grows with the table and with the requests."""

from contextlib import ExitStack
from itertools import product

import report
from case import temporary_case
from rounds import best_of
from settings import Settings
from shard_run import ShardRun
from workloads import grown

# Factors of the rows and of the requests. Time should follow the second alone.
SIZES = {"Base": (1, 1), "10 x rows": (10, 1), "10 x requests": (1, 10), "10 x both": (10, 10)}
STEPS = {"gather": "gather", "update": "adjoint, donated"}


def _cells(times: dict[str, float]) -> list[str]:
    base, *larger = (times[size] for size in SIZES)
    cells = [f"{report.microseconds(time)} ({time / base:.1f})" for time in larger]
    return [report.microseconds(base), *cells]


def run(settings: Settings) -> None:
    rows = []
    with ExitStack() as stack:
        cases = {
            size: stack.enter_context(temporary_case(grown(*factors, settings.shrink)))
            for size, factors in SIZES.items()
        }
        for step, strategy in product(STEPS, ("direct", "bucketed")):
            report.progress(f"scaling: {step}, {strategy}")
            contenders = {
                size: ShardRun(settings.tool, case, step, strategy=strategy).time
                for size, case in cases.items()
            }
            times = best_of(settings.rounds, contenders)
            rows.append([STEPS[step], f"`{strategy}`", *_cells(times)])
    report.paragraph("## Scaling")
    report.paragraph(
        "Microseconds on 2 threads, and in brackets the ratio to the base:\n"
        f"{cases['Base'].workload.describe()}. Time should follow the requests alone."
    )
    report.table(["Step", "Strategy"], list(SIZES), rows)
