"""`shardroute.torch` beside DTensor, and beside the library that it calls."""

import importlib.util
import sys

import report
from case import Case, temporary_case
from peers.programs import FRAMEWORK_ENVIRONMENT, Peer
from settings import Settings
from shard_run import ShardRun
from workloads import ON_TWO_RANKS, tiny

# The allocator's settings, by a table's heading.
HEAPS = {"glibc's own heap": {"GLIBC_TUNABLES": ""}, "a heap that stays mapped": {}}
CALLS = {
    "local": "Local tensors",
    "local+gradient": "Local tensors, with a gradient",
    "dtensor": "DTensors",
    "dtensor+gradient": "DTensors, with a gradient",
}


def _peer(settings: Settings, module: str, case: Case, heap: dict[str, str]) -> Peer:
    """With the package of the tool's build tree, if that has one."""
    path = f"{FRAMEWORK_ENVIRONMENT['PYTHONPATH']}:{settings.tool.parents[1] / 'python'}"
    environment = FRAMEWORK_ENVIRONMENT | heap | {"PYTHONPATH": path}
    return Peer([sys.executable, "-m", f"peers.{module}"], case, environment)


def _steps(settings: Settings) -> None:
    rows = []
    for name in settings.workloads:
        report.progress(f"pytorch: {name}")
        with temporary_case(ON_TWO_RANKS[name](settings.shrink)) as case:
            for title, heap in HEAPS.items():
                peer = _peer(settings, "torch_steps", case, heap)
                for _ in range(settings.rounds):
                    peer.run_round()
                ours, theirs = (
                    float(peer.outcomes()["step", each]) for each in ("ours", "dtensor")
                )
                times = map(report.microseconds, (ours, theirs))
                spelling = f"`{peer.best_variant('step', 'dtensor')}`"
                rows.append([name, title, spelling, *times, f"{theirs / ours:.1f}"])
    labels = ["Workload", "On", "DTensor's fastest spelling"]
    report.table(labels, ["ShardRoute, µs", "DTensor, µs", "Times as fast"], rows)


def _calls(settings: Settings) -> None:
    report.progress("pytorch: small calls")
    with temporary_case(tiny()) as case:
        peer = _peer(settings, "torch_calls", case, {"GLIBC_TUNABLES": ""})
        library, times = ShardRun(settings.tool, case, "gather", backend="mpi"), []
        for _ in range(settings.rounds):
            times.append(library.time())
            peer.run_round()
    rows = [["C++, under MPI", report.microseconds(min(times)), report.NOT_APPLICABLE]]
    for variant, title in CALLS.items():
        time = float(peer.outcomes()["call", variant])
        rows.append([title, *map(report.microseconds, (time, time - min(times)))])
    report.table([f"A gather, with {tiny().describe()}"], ["µs", "More than C++"], rows)


def run(settings: Settings) -> None:
    report.paragraph("## From PyTorch")
    if not importlib.util.find_spec("torch"):
        report.paragraph(f"Skipped, since {sys.executable} has no PyTorch.")
        return
    report.paragraph("Forward plus backward on 2 processes.")
    _steps(settings)
    _calls(settings)
