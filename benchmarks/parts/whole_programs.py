"""Examples from end to end, beside JAX or PyTorch."""

import importlib.util
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import report
from case import save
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
}


def _time_ours(tool: Path, backend: str, model: Model, folder: Path) -> float:
    stats = folder / "stats.json"
    outputs = [folder / f"output{number}.npy" for number in range(len(model.results))]
    command = [*(mpirun(2) if backend == "mpi" else []), str(tool), str(model.program)]
    command += [*model.flags, f"--backend={backend}", "--ranks=2", f"--stats={stats}"]
    command += [f"--input={folder}/input{number}.npy" for number in range(len(model.inputs))]
    output_of(
        [*command, *(f"--output={path}" for path in outputs), f"--repeat={model.timed_calls}"]
    )
    for path, wanted in zip(outputs, model.results, strict=True):
        require_close(f"ShardRoute on {backend}", np.load(path), wanted)
    return float(json.loads(stats.read_text())["median_us"])


def _time_theirs(name: str, model: Model, folder: Path) -> dict[str, float]:
    if not importlib.util.find_spec(model.peer.partition("_")[0]):
        return {}
    command = [
        sys.executable,
        "-m",
        f"peers.{model.peer}",
        str(folder),
        name,
        str(model.timed_calls),
    ]
    lines = map(str.split, output_of(command, FRAMEWORK_ENVIRONMENT).splitlines())
    return {THEIRS[variant]: float(time) for variant, time in lines}


def _measure(settings: Settings, name: str, model: Model, folder: Path) -> dict[str, float]:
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


def run(settings: Settings) -> None:
    columns = []
    for name, make in MODELS.items():
        report.progress(f"programs: {name}")
        model = make(settings.shrink)
        with tempfile.TemporaryDirectory(prefix="shardroute-benchmark-") as folder:
            columns.append(_measure(settings, name, model, Path(folder)))

    def time_cell(times: dict[str, float], title: str) -> str:
        return report.microseconds(times[title]) if title in times else report.NOT_APPLICABLE

    report.paragraph("## Whole programs")
    titles = [*OURS, *THEIRS.values()]
    rows = [[title, *(time_cell(times, title) for times in columns)] for title in titles]
    report.table(["On 2 ranks, µs"], list(MODELS), rows)
    rows = [[title, *(_ratio_cell(times, title) for times in columns)] for title in OURS]
    report.table(["Our time / the best peer's"], list(MODELS), rows)
