"""Training steps that are converted from JAX, beside JAX on the same function."""

import importlib.util
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import report
from models import require_close
from peers.programs import FRAMEWORK_ENVIRONMENT
from processes import output_of
from settings import Settings

# By their names in peers/jax_steps.py.
MODELS = {
    "transformer": "A transformer",
    "graph_network": "A graph network",
    "embedding": "A large embedding",
}
CALLS = 10


class Figures(NamedTuple):
    microseconds: float
    collectives: float
    bytes_sent: float


def _theirs(settings: Settings, name: str, folder: Path) -> Figures:
    path = f"{FRAMEWORK_ENVIRONMENT['PYTHONPATH']}:{settings.tool.parents[1] / 'python'}"
    command = [sys.executable, "-m", "peers.jax_steps", str(folder), name, str(settings.shrink)]
    printed = output_of(command, FRAMEWORK_ENVIRONMENT | {"PYTHONPATH": path})
    return Figures(*map(float, printed.split()))


def _ours(settings: Settings, folder: Path) -> Figures:
    def numbered(kind: str) -> list[Path]:
        return [folder / f"{kind}{n}.npy" for n, _ in enumerate(folder.glob(f"{kind}*.npy"))]

    stats, wanted = folder / "stats.json", numbered("result")
    outputs = [folder / f"output{number}.npy" for number in range(len(wanted))]
    command = [str(settings.tool), str(folder / "p.mlir"), "--ranks=2", "--no-implicit-gather"]
    command += [f"--input={path}" for path in numbered("input")]
    command += [f"--output={path}" for path in outputs]
    output_of([*command, f"--repeat={CALLS}", f"--stats={stats}"])
    for got, result in zip(outputs, wanted, strict=True):
        require_close("ShardRoute", np.load(got), np.load(result))
    found = json.loads(stats.read_text())
    most = [max(rank[key] for rank in found["ranks"]) for key in ("collectives", "bytes_sent")]
    return Figures(found["median_us"], *most)


def run(settings: Settings) -> None:
    report.paragraph("## Training steps from JAX")
    if not importlib.util.find_spec("jax"):
        return report.paragraph("Skipped, since JAX is not installed.")
    rows = []
    for name, title in MODELS.items():
        report.progress(f"from JAX: {name}")
        with tempfile.TemporaryDirectory(prefix="shardroute-benchmark-") as folder:
            rounds = [
                (_theirs(settings, name, Path(folder)), _ours(settings, Path(folder)))
                for _ in range(settings.rounds)
            ]
        theirs, ours = map(min, zip(*rounds, strict=True))
        pairs = [f"{own:,.0f} / {other:,.0f}" for own, other in zip(ours, theirs, strict=True)]
        rows.append([title, *pairs, report.ratio(ours.microseconds / theirs.microseconds)])
    report.table(["On 2 ranks, ours / JAX's"], ["µs", "Collectives", "Bytes sent", "Time"], rows)
