"""ShardRoute beside a bare copy, hand-written MPI, PyTorch and JAX."""

import tempfile
from functools import partial
from pathlib import Path

import report
from case import Case, temporary_case
from peers.programs import Peer, peers_for
from settings import Settings
from shard_run import ShardRun
from workloads import ON_TWO_RANKS

# For a step and a contender: its microseconds, or a word on why it has none.
Outcomes = dict[tuple[str, str], float | str]

F32 = ("--accumulator", "f32")
OURS = {
    ("gather", "threads"): partial(ShardRun),
    ("gather", "MPI"): partial(ShardRun, backend="mpi"),
    ("gather", "MPI, `bucketed`"): partial(ShardRun, backend="mpi", strategy="bucketed"),
    ("adjoint", "threads"): partial(ShardRun, flags=F32),
    ("adjoint", "MPI"): partial(ShardRun, backend="mpi", flags=F32),
    ("adjoint", "threads, f64 sums"): partial(ShardRun),
}
# By the names under which the peers report.
TITLES = {
    "limit": "Copy loop (the limit)",
    "mpi": "Hand-written MPI",
    "counted": "PyTorch, counted",
    "padded": "PyTorch, padded",
    "dtensor": "PyTorch, DTensor",
    "jax": "JAX",
}
FRAMEWORKS = ["counted", "padded", "dtensor", "jax"]
# The step, our contender, and the peers whose best it is compared with.
RATIOS = {
    "Gather, threads / limit": ("gather", "threads", ["limit"]),
    "Gather, threads / best framework": ("gather", "threads", FRAMEWORKS),
    "Gather, MPI / hand-written": ("gather", "MPI", ["mpi"]),
    "Gather, MPI `bucketed` / hand-written": ("gather", "MPI, `bucketed`", ["mpi"]),
    "Adjoint, threads / best framework": ("adjoint", "threads", FRAMEWORKS),
    "Adjoint, MPI / hand-written": ("adjoint", "MPI", ["mpi"]),
}


def _measure(settings: Settings, case: Case, peers: list[Peer]) -> Outcomes:
    runs = {key: make(settings.tool, case, key[0]) for key, make in OURS.items()}
    times: dict[tuple[str, str], list[float]] = {key: [] for key in runs}
    for _ in range(settings.rounds):
        for key, ours in runs.items():
            times[key].append(ours.time())
        for peer in peers:
            peer.run_round()
    outcomes: Outcomes = {key: min(found) for key, found in times.items()}
    for peer in peers:
        outcomes |= peer.outcomes()
    return outcomes


def _time_cell(outcome: float | str) -> str:
    return outcome if isinstance(outcome, str) else report.microseconds(outcome)


def _ratio_cell(outcomes: Outcomes, step: str, ours: str, peers: list[str]) -> str:
    own_time, *theirs = (outcomes.get((step, name)) for name in [ours, *peers])
    times = [time for time in theirs if isinstance(time, float)]
    return (
        report.ratio(own_time / min(times)) if times and isinstance(own_time, float) else "skipped"
    )


def _print_tables(columns: dict[str, Outcomes]) -> None:
    for step in ("gather", "adjoint"):
        titles = {name: f"ShardRoute, {name}" for its_step, name in OURS if its_step == step}
        titles |= {name: t for name, t in TITLES.items() if (step, name) != ("adjoint", "limit")}
        rows = [
            [title, *(_time_cell(found.get((step, name), "skipped")) for found in columns.values())]
            for name, title in titles.items()
        ]
        report.table([f"{step.capitalize()}, µs"], list(columns), rows)
    rows = [
        [title, *(_ratio_cell(found, *compared) for found in columns.values())]
        for title, compared in RATIOS.items()
    ]
    report.table(["Our time / theirs"], list(columns), rows)


def run(settings: Settings) -> None:
    columns = {}
    failures: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as build:
        for name in settings.workloads:
            report.progress(f"peers: {name}")
            with temporary_case(ON_TWO_RANKS[name](settings.shrink)) as case:
                peers = peers_for(case, Path(build))
                columns[name] = _measure(settings, case, peers)
            for peer in peers:
                for (step, contender, variant), reason in peer.failures.items():
                    text = f"{TITLES[contender]}: the {step} of `{variant}` fails with `{reason}`"
                    failures.setdefault(text, []).append(name)
    report.paragraph("## Peers")
    report.paragraph("On 2 ranks. Adjoints sum in f32, unless the row says otherwise.")
    _print_tables(columns)
    if failures:
        report.paragraph("\n".join(f"- {t} ({', '.join(on)})." for t, on in failures.items()))
