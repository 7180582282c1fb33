"""Examples from end to end, and single index ops, beside JAX or PyTorch."""

import importlib.util
import json
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import report
from case import save
from index_ops import INDEX_OPS
from models import MODELS, Model, require_close
from peers.programs import FRAMEWORK_ENVIRONMENT
from processes import mpirun, output_of
from settings import Settings

OURS = {"ShardRoute, threads": "threads", "ShardRoute, MPI": "mpi"}
# By the names under which the peer reports.
THEIRS = {
    "jit": "JAX, `jit`",
    "shard_map": "JAX, `shard_map`",
    "presorted": "JAX, presorted edges",
    "batched": "PyTorch, chunks as a batch",
    "by_chunk": "PyTorch, chunk by chunk",
    "all_to_all": "PyTorch, `all_to_all_single`",
    "dtensor": "DTensor",
    "assembled": "DTensor, after `full_tensor`",
}


def _time_ours(tool: Path, backend: str, model: Model, folder: Path) -> float:
    stats = folder / "stats.json"
    outputs = [folder / f"output{number}.npy" for number in range(len(model.results))]
    command = [*(mpirun(2) if backend == "mpi" else []), str(tool), str(folder / "p.mlir")]
    command += [*model.flags, f"--backend={backend}", "--ranks=2", f"--stats={stats}"]
    command += [f"--input={folder}/input{number}.npy" for number in range(len(model.inputs))]
    output_of(
        [*command, *(f"--output={path}" for path in outputs), f"--repeat={model.timed_calls}"]
    )
    for path, wanted in zip(outputs, model.results, strict=True):
        require_close(f"ShardRoute on {backend}", np.load(path), wanted)
    return float(json.loads(stats.read_text())["median_us"])


def _time_theirs(name: str, model: Model, folder: Path) -> dict[str, float]:
    lines = []
    for peer in model.peers:
        if importlib.util.find_spec(peer.partition("_")[0]):
            command = [sys.executable, "-m", f"peers.{peer}", str(folder), name]
            lines += output_of(
                [*command, str(model.timed_calls)], FRAMEWORK_ENVIRONMENT
            ).splitlines()
    return {THEIRS[variant]: float(time) for variant, time in map(str.split, lines)}


def _measure(settings: Settings, name: str, model: Model, folder: Path) -> dict[str, float]:
    (folder / "p.mlir").write_text(model.program)
    for kind, arrays in (("input", model.inputs), ("result", model.results)):
        for number, array in enumerate(arrays):
            save(folder / f"{kind}{number}.npy", array)
    rounds = [
        {
            title: _time_ours(settings.tool, backend, model, folder)
            for title, backend in OURS.items()
        }
        | _time_theirs(name, model, folder)
        for _ in range(settings.rounds)
    ]
    return {title: min(times[title] for times in rounds) for title in rounds[0]}


def _ratio_cell(times: dict[str, float], ours: str) -> str:
    theirs = [times[title] for title in THEIRS.values() if title in times]
    return report.ratio(times[ours] / min(theirs)) if theirs else "skipped"


def _compare(
    settings: Settings, heading: str, models: Mapping[str, Callable[[int], Model]]
) -> None:
    columns = []
    for name, make in models.items():
        report.progress(f"{heading.lower()}: {name}")
        model = make(settings.shrink)
        with tempfile.TemporaryDirectory(prefix="shardroute-benchmark-") as folder:
            columns.append(_measure(settings, name, model, Path(folder)))

    def time_cell(times: dict[str, float], title: str) -> str:
        return report.microseconds(times[title]) if title in times else report.NOT_APPLICABLE

    report.paragraph(f"## {heading}")
    titles = [each for each in (*OURS, *THEIRS.values()) if any(each in times for times in columns)]
    rows = [[title, *(time_cell(times, title) for times in columns)] for title in titles]
    report.table(["On 2 ranks, µs"], list(models), rows)
    rows = [[title, *(_ratio_cell(times, title) for times in columns)] for title in OURS]
    report.table(["Our time / the best peer's"], list(models), rows)


def run(settings: Settings) -> None:
    _compare(settings, "Whole programs", MODELS)


def run_index_ops(settings: Settings) -> None:
    _compare(settings, "Index ops", {name: op.model for name, op in INDEX_OPS.items()})
