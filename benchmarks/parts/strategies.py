"""Each forced strategy beside the one that `auto` chooses."""

from itertools import product

import report
from case import Case, temporary_case
from rounds import best_of
from settings import Settings
from shard_run import STRATEGIES, ShardRun, strategies_for
from workloads import ON_TWO_RANKS

BACKENDS = {"threads": "threads", "mpi": "MPI"}
# The slow strategies would take most of the time, and noise does not make up such a factor.
HOPELESS = 3


def _cells(settings: Settings, case: Case, backend: str, step: str) -> list[str]:
    forced = strategies_for(case.workload)
    runs = {name: ShardRun(settings.tool, case, step, backend, name) for name in forced}
    times = best_of(settings.rounds, {name: run.time for name, run in runs.items()}, HOPELESS)
    cells = [
        report.microseconds(times[name]) if name in times else report.NOT_APPLICABLE
        for name in STRATEGIES
    ]
    chosen = ShardRun(settings.tool, case, step, backend).chosen_strategy()
    return [*cells, f"`{chosen}`", report.ratio(times[chosen] / min(times.values()))]


def run(settings: Settings) -> None:
    rows = []
    for name in settings.workloads:
        report.progress(f"strategies: {name}")
        with temporary_case(ON_TWO_RANKS[name](settings.shrink)) as case:
            for backend, step in product(BACKENDS, ("gather", "adjoint")):
                rows.append([name, BACKENDS[backend], step, *_cells(settings, case, backend, step)])
    report.paragraph("## Strategies")
    report.paragraph("Microseconds on 2 ranks. The adjoint sums in f64.")
    headings = [f"`{name}`" for name in STRATEGIES]
    report.table(
        ["Workload", "Backend", "Step"], [*headings, "`auto` picks", "Its time / best"], rows
    )
