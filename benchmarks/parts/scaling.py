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
# Room for noise, and for the TLB misses of a larger table.
SLACK = 1.5


def _cells(times: dict[str, float]) -> list[str]:
    base, *larger = SIZES
    cells, too_steep = [report.microseconds(times[base])], []
    for size in larger:
        growth, (_, more_requests) = times[size] / times[base], SIZES[size]
        cells.append(f"{report.microseconds(times[size])} ({growth:.1f})")
        if growth > SLACK * more_requests:
            too_steep.append(size)
    return [*cells, f"**too steep: {', '.join(too_steep)}**" if too_steep else "linear"]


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
        f"{cases['Base'].workload.describe()}. Time should follow the requests alone,\n"
        f"so growth is too steep above {SLACK:g} for the rows, and above {10 * SLACK:g} otherwise."
    )
    report.table(["Step", "Strategy"], [*SIZES, "Growth"], rows)
