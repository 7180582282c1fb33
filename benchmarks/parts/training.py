"""What a training loop in PyTorch pays, on 2 processes."""

import importlib.util
import sys

import report
from peers.programs import FRAMEWORK_ENVIRONMENT
from processes import output_of
from settings import Settings

# By its name in peers/torch_training.py: the package that it needs, what is timed, and beside what.
CONTESTS = {
    "shapes": ("torch", "A lookup and its backward, with new shapes", "known shapes"),
    "adagrad": ("torch", "A sparse Adagrad step, 4,096 ids in 4,000,000 x 32", "one process"),
    "write": ("torch", "One row of 1,024 written into 32,768", "into 64"),
    "mesh": ("physicsnemo", "A lookup and its backward on the mesh", "PhysicsNeMo"),
    "dlrm_sgd": ("torchrec", "A DLRM's step with SGD", "TorchRec"),
    "dlrm_adagrad": ("torchrec", "A DLRM's step with Adagrad", "TorchRec"),
}


def run(settings: Settings) -> None:
    path = f"{FRAMEWORK_ENVIRONMENT['PYTHONPATH']}:{settings.tool.parents[1] / 'python'}"
    rows, kept = [], []
    for name, (package, title, other) in CONTESTS.items():
        if not importlib.util.find_spec(package):
            rows.append([title, other, *["skipped"] * 3])
            continue
        report.progress(f"training: {name}")
        # A heap that never shrinks would say nothing about the memory that is kept.
        heap = {"GLIBC_TUNABLES": ""} if name == "shapes" else {}
        command = [sys.executable, "-m", "peers.torch_training", name, str(settings.shrink)]
        lines = output_of(
            [*command, str(settings.rounds)], FRAMEWORK_ENVIRONMENT | heap | {"PYTHONPATH": path}
        )
        ours, theirs, *megabytes = map(float, lines.split())
        rows.append(
            [title, other, *map(report.microseconds, (ours, theirs)), report.ratio(ours / theirs)]
        )
        kept += megabytes
    report.paragraph("## Training in PyTorch")
    report.table(["Step", "Beside"], ["Ours, µs", "The other, µs", "Ratio"], rows)
    for megabytes_of_a_rank in kept:
        report.paragraph(f"After 250 shapes, a rank keeps {megabytes_of_a_rank:.0f} MB more.")
