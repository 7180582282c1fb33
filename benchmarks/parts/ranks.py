"""What a gather sends and needs as one problem is spread over more ranks. Nothing is timed."""

import math

import numpy as np
import report
from case import Case, temporary_case
from settings import Settings
from shard_run import Figures, ShardRun, strategies_for
from workloads import ON_MANY_RANKS, Workload

RANKS = [2, 4, 8, 16, 32, 64]
QUANTITIES = {"bytes_sent": "sent", "workspace_bytes": "workspace"}


def _least_capacity_factor(workload: Workload, ranks: int) -> int:
    """The least whole factor with which no bucket overflows."""
    block, batch = math.ceil(workload.rows / ranks), math.ceil(len(workload.index) / ranks)
    factor = 1
    for rank, first in enumerate(range(0, len(workload.index), batch)):
        ids = workload.index[first : first + batch]
        buckets = np.bincount(np.unique(ids) // block, minlength=ranks)
        buckets[rank] = 0
        factor = max(factor, math.ceil(buckets.max() * ranks / ids.size))
    return factor


def _measure(settings: Settings, case: Case) -> dict[str, list[Figures]]:
    """For each choice of flags, the figures at each number of ranks."""
    factor = max(_least_capacity_factor(case.workload, ranks) for ranks in RANKS)
    choices: dict[str, tuple[str, tuple[str, ...]]] = {}
    for strategy in strategies_for(case.workload):
        choices[strategy] = (strategy, ())
        if strategy == "bucketed":
            choices[f"bucketed, F = {factor}"] = (strategy, ("--capacity-factor", str(factor)))
    return {
        label: [
            ShardRun(settings.tool, case, "gather", "threads", strategy, ranks, flags).run(calls=1)
            for ranks in RANKS
        ]
        for label, (strategy, flags) in choices.items()
    }


def run(settings: Settings) -> None:
    report.paragraph("## Ranks")
    report.paragraph(
        "kB for one gather on threads, the most of any rank. F is `--capacity-factor`: the least\n"
        "whole one that fits at every number of ranks."
    )
    panels = {}
    for name, make in ON_MANY_RANKS.items():
        report.progress(f"ranks: {name}")
        with temporary_case(make(settings.shrink)) as case:
            figures = _measure(settings, case)
        rows = []
        for field, quantity in QUANTITIES.items():
            curves = {label: [getattr(f, field) for f in found] for label, found in figures.items()}
            panels[name, quantity] = curves
            for label, sizes in curves.items():
                rows.append([quantity, label, *(f"{size / 1000:,.1f}" for size in sizes)])
        report.paragraph(f"{name.capitalize()}, with {case.workload.describe()}:")
        report.table(["kB", "Strategy"], [f"{ranks} ranks" for ranks in RANKS], rows)
    if settings.plot:
        # Imported here, since nothing else needs matplotlib.
        from parts.ranks_plot import draw

        draw(settings.plot, RANKS, panels)
