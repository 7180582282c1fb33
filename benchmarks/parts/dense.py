"""Products of halves and dense convolutions, on one rank."""

import importlib.util
import json
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import report
from models import require_close
from processes import output_of
from rounds import best_of
from settings import Settings
from workloads import Array

CALLS = 15
PROGRAM = """
func.func @main(%a: {0}, %b: {1}) -> {2} {{
  %zero = arith.constant dense<0.0> : {2}
  %r = linalg.{3} ins(%a, %b : {0}, {1}) outs(%zero : {2}) -> {2}
  return %r : {2}
}}
"""
# The batch, the side of an image, its channels, and the filters of 3 x 3.
CONVOLUTIONS = (8, 58, 64, 64), (8, 16, 256, 256)


def _whole_numbers(*shape: int) -> Array:
    return np.random.default_rng(0).integers(-1, 2, shape).astype(np.float32)


def _ours(tool: Path, op: str, element: str, a: Array, b: Array, wanted: Array) -> float:
    types = [f"tensor<{'x'.join(map(str, each.shape))}x{element}>" for each in (a, b, wanted)]
    with tempfile.TemporaryDirectory(prefix="shardroute-benchmark-") as name:
        folder = Path(name)
        (folder / "p.mlir").write_text(PROGRAM.format(*types, op))
        command = [str(tool), f"{folder}/p.mlir", "--ranks=1", f"--output={folder}/r.npy"]
        for number, array in enumerate((a, b)):
            halves = (array.view(np.uint32) >> 16).astype(np.uint16).view("V2")
            np.save(folder / f"{number}.npy", halves if element == "bf16" else array)
            command.append(f"--input={folder}/{number}.npy")
        output_of([*command, f"--repeat={CALLS}", f"--stats={folder}/stats.json"])
        got = np.load(folder / "r.npy")
        if element == "bf16":
            got = (got.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        require_close("ShardRoute", got, wanted)
        return float(json.loads((folder / "stats.json").read_text())["median_us"])


def _timed(call: Callable[[], object]) -> float:
    return 1e6 * statistics.median(timeit.repeat(call, number=1, repeat=CALLS))


def _row(
    settings: Settings, labels: list[str], ours: Callable[[], float], other: Callable[[], float]
) -> list[str]:
    own, theirs = best_of(settings.rounds, {"ours": ours, "other": other}).values()
    return [*labels, *map(report.microseconds, (own, theirs)), report.ratio(own / theirs)]


def _convolutions(settings: Settings) -> list[list[str]]:
    import torch

    torch.set_num_threads(1)
    rows = []
    for batch, side, channels, filters in CONVOLUTIONS:
        shape = batch if settings.shrink == 1 else 1, channels, side, side
        x, w = (
            torch.from_numpy(_whole_numbers(*each)) for each in (shape, (filters, channels, 3, 3))
        )
        last = [each.contiguous(memory_format=torch.channels_last) for each in (x, w)]
        y = torch.conv2d(x, w)
        layouts = {
            "nchw_fchw": ((x, w), (x, w, y)),
            "nhwc_hwcf": (
                last,
                (x.permute(0, 2, 3, 1), w.permute(2, 3, 1, 0), y.permute(0, 2, 3, 1)),
            ),
        }
        for layout, (theirs, tensors) in layouts.items():
            arrays = [each.contiguous().numpy() for each in tensors]
            extents = " x ".join(map(str, arrays[0].shape))
            title = f"A 3 x 3 convolution of {extents}, {layout[:4].upper()}"
            ours = partial(_ours, settings.tool, f"conv_2d_{layout}", "f32", *arrays)
            rows.append(
                _row(
                    settings,
                    [title, "PyTorch"],
                    ours,
                    partial(_timed, partial(torch.conv2d, *theirs)),
                )
            )
    return rows


def run(settings: Settings) -> None:
    report.progress("dense compute")
    side = 1024 if settings.shrink == 1 else 64
    a, b = _whole_numbers(2, side, side)
    halves, floats = (
        partial(_ours, settings.tool, "matmul", each, a, b, a @ b) for each in ("bf16", "f32")
    )
    rows = [
        _row(settings, [f"A bf16 product of {side:,} x {side:,}", "ours in f32"], halves, floats)
    ]
    if importlib.util.find_spec("torch"):
        rows += _convolutions(settings)
    report.paragraph("## Dense compute")
    report.table(["On one thread", "Beside"], ["Ours, µs", "The other, µs", "Ratio"], rows)
