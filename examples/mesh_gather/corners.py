"""Makes a triangle mesh, runs corners.mlir on it, checks the results, and shows what moved.

usage: corners.py [SHARD_RUN [RANKS [FLAG...]]]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def make_torus(around: int, across: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Points [n, 3], and triangles [2n, 3] that name them."""
    i, j = np.divmod(np.arange(around * across), across)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    points = np.stack([(3 + np.cos(v)) * np.cos(u), (3 + np.cos(v)) * np.sin(u), np.sin(v)], 1)
    steps = [(0, 0), (1, 0), (0, 1), (1, 0), (1, 1), (0, 1)]
    corners = [(i + di) % around * across + (j + dj) % across for di, dj in steps]
    return points.astype(np.float32), np.stack(corners, 1).reshape(-1, 3)


def main(tool: str = "shard-run", ranks: str = "4", *flags: str) -> None:
    points, cells = make_torus(301, 101)
    forces = np.random.default_rng(0).normal(size=(*cells.shape, 3)).astype(np.float32)
    print(f"A torus of {len(points):,} points and {len(cells):,} triangles, on {ranks} ranks\n")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [os.path.abspath(shutil.which(tool) or tool), "corners.mlir", "--ranks", ranks]
        command += ["--check", "--explain", "--repeat", "20", "--stats", f"{folder}/stats.json"]
        for file, array in (("points", points), ("cells", cells), ("forces", forces)):
            np.save(folder / f"{file}.npy", array)
            command += ["--input", f"{folder}/{file}.npy"]
        command += ["--output", f"{folder}/corners.npy", "--output", f"{folder}/sums.npy"]
        command += flags
        sys.stdout.flush()
        subprocess.run(command, check=True, cwd=Path(__file__).parent)
        corners, sums = np.load(folder / "corners.npy"), np.load(folder / "sums.npy")
        stats = json.loads((folder / "stats.json").read_text())

    wanted = np.zeros(points.shape)
    np.add.at(wanted, cells, forces)
    np.testing.assert_array_equal(corners, points[cells])
    np.testing.assert_array_equal(sums, wanted.astype(np.float32))
    print("numpy agrees\n\nrank  collectives  bytes sent  workspace bytes")
    for rank, figures in enumerate(stats["ranks"]):
        print(
            f"{rank:4}  {figures['collectives']:11}  {figures['bytes_sent']:10,}"
            f"  {figures['workspace_bytes']:15,}"
        )
    print(f"\ncompiled in {stats['compile_ms']:.0f} ms; a call takes {stats['median_us']:.0f} us")


if __name__ == "__main__":
    main(*sys.argv[1:])
