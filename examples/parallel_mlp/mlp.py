"""Runs mlp.mlir on its 2 x 2 mesh, and checks the output and that one all-reduce is all that moves.

usage: mlp.py [SHARD_RUN]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def main(tool: str = "shard-run") -> None:
    program = str(Path(__file__).with_name("mlp.mlir"))
    command = [str(Path(tool).with_name("shard-opt")), program, "--shard-spmd-pipeline"]
    partitioned = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    np.testing.assert_equal(partitioned.count("shard.all_reduce"), 1)

    rng = np.random.default_rng(0)
    shapes = [(50, 32), (32, 127), (127,), (127, 32), (32,)]
    x, w1, b1, w2, b2 = inputs = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    with tempfile.TemporaryDirectory() as folder:
        command = [tool, program, "--ranks", "4", "--explain", "--stats", f"{folder}/stats.json"]
        for number, array in enumerate(inputs):
            np.save(f"{folder}/{number}.npy", array)
            command += ["--input", f"{folder}/{number}.npy"]
        subprocess.run([*command, "--output", f"{folder}/y.npy"], check=True)
        y, stats = np.load(f"{folder}/y.npy"), json.loads(Path(folder, "stats.json").read_text())

    np.testing.assert_allclose(y, np.maximum(x @ w1 + b1, 0) @ w2 + b2, atol=1e-3)
    np.testing.assert_equal([figures["collectives"] for figures in stats["ranks"]], [1] * 4)
    print("numpy agrees, and the only collective is an all-reduce")
    for rank, figures in enumerate(stats["ranks"]):
        print(f"rank {rank} sent {figures['bytes_sent']:,} bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
