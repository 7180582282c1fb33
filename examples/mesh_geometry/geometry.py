"""Runs geometry.mlir on a sphere, and checks its centroids, its areas, and their gradient.

usage: geometry.py [SHARD_RUN [RANKS]]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def make_sphere(levels: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """An octahedron whose triangles are quartered again and again, on the unit sphere."""
    points = np.concatenate([np.eye(3), -np.eye(3)])
    cells = np.array([(x, y, z) for x in (0, 3) for y in (1, 4) for z in (2, 5)])
    for _ in range(levels):
        ends = np.sort(np.stack([cells, np.roll(cells, -1, 1)], 2).reshape(-1, 2))
        sides, numbers = np.unique(ends, axis=0, return_inverse=True)
        (a, b, c), (ab, bc, ca) = cells.T, len(points) + numbers.reshape(-1, 3).T
        quarters = [(a, ab, ca), (ab, b, bc), (ca, bc, c), (ab, bc, ca)]
        cells = np.concatenate([np.stack(corners, 1) for corners in quarters])
        middles = points[sides].sum(1)
        points = np.concatenate([points, middles / np.linalg.norm(middles, axis=1, keepdims=True)])
    return points.astype(np.float32), cells


def main(tool: str = "shard-run", ranks: str = "3") -> None:
    points, cells = make_sphere(5)
    # These cotangents ask for the gradient of the total area.
    cotangents = np.zeros(cells.shape, np.float32), np.ones(len(cells), np.float32)
    inputs: list[NDArray[np.generic]] = [points, cells, *cotangents]
    with tempfile.TemporaryDirectory() as folder:
        command = [tool, str(Path(__file__).with_name("geometry.mlir")), "--ranks", ranks, "--vjp"]
        for number, array in enumerate(inputs):
            np.save(f"{folder}/{number}.npy", array)
            command += ["--input", f"{folder}/{number}.npy"]
        outputs = [f"{folder}/{name}.npy" for name in ("centroids", "areas", "gradient")]
        command += ["--no-implicit-gather", *(f"--output={name}" for name in outputs)]
        subprocess.run(command, check=True)
        centroids, areas, gradient = map(np.load, outputs)

    a, b, c = points[cells].astype(np.float64).transpose(1, 0, 2)
    np.testing.assert_allclose(centroids, (a + b + c) / 3, atol=1e-6)
    np.testing.assert_allclose(areas, np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, rtol=1e-4)
    # Area goes with the square of the radius, so it grows twice as fast.
    growth = (gradient * points).sum()
    np.testing.assert_allclose(growth, 2 * areas.sum(), rtol=1e-4)
    print(f"A sphere of {len(points):,} points and {len(cells):,} triangles, on {ranks} ranks")
    print(f"area {areas.sum() / np.pi:.4f} pi, growing by {growth / np.pi:.4f} pi with the radius")


if __name__ == "__main__":
    main(*sys.argv[1:])
